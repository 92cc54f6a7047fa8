#pragma once

#include <algorithm>
#include <array>

#include "formats/ir/attributes.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/scatter.h"
#include "ops/layers/recurrent.h"
#include "ops/layers/window.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/pad.h"
#include "ops/reduction/reduce.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/resize.h"

// IR's words for brink's operators and their attributes. Where a value has several, the first is the one written.
namespace brink::formats::ir {

/// A layer that is one function of a family, and the opset that brought it.
template <class Function>
struct FunctionLayer {
  std::string_view type;
  int opset;
  Function function;
};

inline constexpr auto kUnaryLayers = [] {
  using enum ops::Unary::Function;
  return std::to_array<FunctionLayer<ops::Unary::Function>>({
      {"Abs", 1, abs},
      {"Negative", 1, neg},
      {"Sign", 1, sign},
      {"Floor", 1, floor},
      {"Ceiling", 1, ceil},
      {"Sqrt", 1, sqrt},
      {"Exp", 1, exp},
      {"Log", 1, log},
      {"Erf", 1, erf},
      {"Sin", 1, sin},
      {"Cos", 1, cos},
      {"Tan", 1, tan},
      {"Asin", 1, asin},
      {"Acos", 1, acos},
      {"Atan", 1, atan},
      {"Sinh", 1, sinh},
      {"Cosh", 1, cosh},
      {"Tanh", 1, tanh},
      {"Asinh", 4, asinh},
      {"Acosh", 4, acosh},
      {"Atanh", 4, atanh},
      {"ReLU", 1, relu},
      {"Sigmoid", 1, sigmoid},
      {"HSwish", 4, hard_swish},
      {"Mish", 4, mish},
      {"SoftPlus", 4, softplus},
      {"SoftSign", 9, softsign},
      {"IsNaN", 10, is_nan},
      {"LogicalNot", 1, logical_not},
      {"BitwiseNot", 13, bitwise_not},
  });
}();

/// Whether the function's layer rounds its result to the nearest, given integers. brink's own cuts the fraction off.
inline bool rounds_integers(ops::Unary::Function function) {
  using enum ops::Unary::Function;
  constexpr ops::Unary::Function kRounded[] = {sqrt, exp,  log,  erf,  sin,   cos,   tan,   asin,   acos,
                                               atan, sinh, cosh, tanh, asinh, acosh, atanh, sigmoid};
  return std::ranges::count(kRounded, function) != 0;
}

inline constexpr auto kBinaryLayers = [] {
  using enum ops::Binary::Function;
  return std::to_array<FunctionLayer<ops::Binary::Function>>({
      {"Add", 1, add},
      {"Subtract", 1, sub},
      {"Multiply", 1, mul},
      {"Power", 1, pow},
      {"Minimum", 1, min},
      {"Maximum", 1, max},
      {"FloorMod", 1, mod},
      {"Mod", 2, fmod},
      {"Equal", 1, equal},
      {"Less", 1, less},
      {"LessEqual", 1, less_or_equal},
      {"Greater", 1, greater},
      {"GreaterEqual", 1, greater_or_equal},
      {"LogicalAnd", 1, logical_and},
      {"LogicalOr", 1, logical_or},
      {"LogicalXor", 1, logical_xor},
      {"Xor", 1, logical_xor},
      {"BitwiseAnd", 13, bitwise_and},
      {"BitwiseOr", 13, bitwise_or},
      {"BitwiseXor", 13, bitwise_xor},
      {"BitwiseLeftShift", 15, shift_left},
      {"BitwiseRightShift", 15, shift_right},
  });
}();

inline constexpr auto kReduceLayers = [] {
  using enum ops::Reduce::Function;
  return std::to_array<FunctionLayer<ops::Reduce::Function>>({
      {"ReduceSum", 1, sum},
      {"ReduceMean", 1, mean},
      {"ReduceMax", 1, max},
      {"ReduceMin", 1, min},
      {"ReduceProd", 1, prod},
      {"ReduceL1", 4, l1},
      {"ReduceL2", 4, l2},
      {"ReduceLogicalOr", 1, max},
      {"ReduceLogicalAnd", 1, min},
  });
}();

inline constexpr Spelling<ops::Window::Padding> kPaddings[] = {
    {"explicit", ops::Window::Padding::given},        {"notset", ops::Window::Padding::given},
    {"valid", ops::Window::Padding::given},           {"same_upper", ops::Window::Padding::same_upper},
    {"same_lower", ops::Window::Padding::same_lower},
};

inline constexpr Spelling<ops::Pad::Mode> kPadModes[] = {
    {"constant", ops::Pad::Mode::constant},
    {"edge", ops::Pad::Mode::edge},
    {"reflect", ops::Pad::Mode::reflect},
    {"symmetric", ops::Pad::Mode::symmetric},
};

inline constexpr Spelling<ops::BlockOrder> kBlockOrders[] = {
    {"blocks_first", ops::BlockOrder::blocks_first},
    {"depth_first", ops::BlockOrder::depth_first},
};

inline constexpr Spelling<ops::ScatterMode> kScatterModes[] = {
    {"none", ops::ScatterMode::replace}, {"copy", ops::ScatterMode::replace}, {"sum", ops::ScatterMode::add},
    {"prod", ops::ScatterMode::mul},     {"min", ops::ScatterMode::min},      {"max", ops::ScatterMode::max},
};

inline constexpr Spelling<ops::Resize::Mode> kResizeModes[] = {
    {"nearest", ops::Resize::Mode::nearest},        {"linear_onnx", ops::Resize::Mode::linear},
    {"linear", ops::Resize::Mode::linear},          {"cubic", ops::Resize::Mode::cubic},
    {"bilinear_pillow", ops::Resize::Mode::linear}, {"bicubic_pillow", ops::Resize::Mode::cubic},
};

/// Adding or subtracting this share of a positive f32 gives its neighbour.
inline constexpr double kLastPlace = 0x1.1p-24;

/// The coefficient of `bicubic_pillow`, whatever `cube_coeff` says.
inline constexpr float kPillowCubic = -0.5F;

inline constexpr Spelling<ops::Resize::Coordinates> kResizeCoordinates[] = {
    {"half_pixel", ops::Resize::Coordinates::half_pixel},
    {"pytorch_half_pixel", ops::Resize::Coordinates::pytorch_half_pixel},
    {"align_corners", ops::Resize::Coordinates::align_corners},
    {"asymmetric", ops::Resize::Coordinates::asymmetric},
    {"tf_half_pixel_for_nn", ops::Resize::Coordinates::tf_half_pixel_for_nn},
};

inline constexpr Spelling<ops::Resize::Rounding> kResizeRoundings[] = {
    {"round_prefer_floor", ops::Resize::Rounding::round_prefer_floor},
    {"round_prefer_ceil", ops::Resize::Rounding::round_prefer_ceil},
    {"floor", ops::Resize::Rounding::floor},
    {"ceil", ops::Resize::Rounding::ceil},
};

inline constexpr Spelling<ops::GridSample::Mode> kSamplingModes[] = {
    {"nearest", ops::GridSample::Mode::nearest},
    {"bilinear", ops::GridSample::Mode::linear},
    {"bicubic", ops::GridSample::Mode::cubic},
};

inline constexpr Spelling<ops::GridSample::Padding> kSamplingPaddings[] = {
    {"zeros", ops::GridSample::Padding::zeros},
    {"border", ops::GridSample::Padding::border},
    {"reflection", ops::GridSample::Padding::reflection},
};

inline constexpr Spelling<ops::Recurrent::Direction> kDirections[] = {
    {"forward", ops::Recurrent::Direction::forward},
    {"reverse", ops::Recurrent::Direction::reverse},
    {"bidirectional", ops::Recurrent::Direction::bidirectional},
};

inline constexpr Spelling<ops::Unary::Function> kGateActivations[] = {
    {"sigmoid", ops::Unary::Function::sigmoid},
    {"tanh", ops::Unary::Function::tanh},
    {"relu", ops::Unary::Function::relu},
};

}  // namespace brink::formats::ir
