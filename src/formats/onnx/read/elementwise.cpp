#include <array>
#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "formats/onnx/read/translations.h"
#include "ops/movement/reshape.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using U = Unary::Function;
using B = Binary::Function;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct UnaryForm {
  std::string_view op;
  U function;
  /// The defaults of the attributes that the operator has.
  std::optional<float> alpha = {};
  std::optional<float> beta = {};
};

constexpr std::array kUnaryForms = std::to_array<UnaryForm>({
    {"Abs", U::abs},
    {"Acos", U::acos},
    {"Acosh", U::acosh},
    {"Asin", U::asin},
    {"Asinh", U::asinh},
    {"Atan", U::atan},
    {"Atanh", U::atanh},
    {"BitwiseNot", U::bitwise_not},
    {"Ceil", U::ceil},
    {"Celu", U::celu, 1},
    {"Cos", U::cos},
    {"Cosh", U::cosh},
    {"Elu", U::elu, 1},
    {"Erf", U::erf},
    {"Exp", U::exp},
    {"Floor", U::floor},
    {"HardSigmoid", U::hard_sigmoid, 0.2F, 0.5F},
    {"HardSwish", U::hard_swish},
    {"IsNaN", U::is_nan},
    {"LeakyRelu", U::leaky_relu, 0.01F},
    {"Log", U::log},
    {"Mish", U::mish},
    {"Neg", U::neg},
    {"Not", U::logical_not},
    {"Reciprocal", U::reciprocal},
    {"Relu", U::relu},
    {"Round", U::round},
    {"Selu", U::selu, 1.67326319F, 1.05070102F},
    {"Sigmoid", U::sigmoid},
    {"Sign", U::sign},
    {"Sin", U::sin},
    {"Sinh", U::sinh},
    {"Softplus", U::softplus},
    {"Softsign", U::softsign},
    {"Sqrt", U::sqrt},
    {"Swish", U::swish, 1},
    {"Tan", U::tan},
    {"Tanh", U::tanh},
    {"ThresholdedRelu", U::thresholded_relu, 1},
});

constexpr std::array kBinaryForms = std::to_array<std::pair<std::string_view, B>>({
    {"Add", B::add},
    {"And", B::logical_and},
    {"BitwiseAnd", B::bitwise_and},
    {"BitwiseOr", B::bitwise_or},
    {"BitwiseXor", B::bitwise_xor},
    {"Div", B::div},
    {"Equal", B::equal},
    {"Greater", B::greater},
    {"GreaterOrEqual", B::greater_or_equal},
    {"Less", B::less},
    {"LessOrEqual", B::less_or_equal},
    {"Mul", B::mul},
    {"Or", B::logical_or},
    {"Pow", B::pow},
    {"Sub", B::sub},
    {"Xor", B::logical_xor},
});

ValueIds plain_unary(NodeReader& n) {
  const Unary op = named_activation(
      n.op(), [&](float fallback) { return n.real("alpha", fallback); },
      [&](float fallback) { return n.real(n.op() == "Selu" ? "gamma" : "beta", fallback); });
  return {n.emit(op, {n.input(0)})};
}

/// Before opset 7, the second operand lines up with a given axis of the first, not with its end.
ValueId aligned_at(NodeReader& n, ValueId operand, Axis axis) {
  const size_t rank = n.rank(n.input(0));
  Ints added;
  for (size_t i = n.rank(operand); axis.in(rank) + i < rank; ++i) added.push_back(static_cast<int64_t>(i));
  return unsqueeze(n, operand, added);
}

ValueIds plain_binary(NodeReader& n) {
  ValueId second = n.input(1);
  if (n.opset() < 7) {
    const int64_t axis = n.integer("axis", 0);
    if (n.flag("broadcast") && n.has("axis")) second = aligned_at(n, second, axis);
  }
  for (const auto& [op, function] : kBinaryForms) {
    if (op == n.op()) return {binary(n, function, n.input(0), second)};
  }
  throw InternalError("{} is no binary operator", n.op());
}

ValueIds prelu(NodeReader& n) {
  const bool is_per_channel = n.opset() < 7 && n.rank(n.input(1)) == 1 && n.rank(n.input(0)) > 2;
  return {binary(n, B::prelu, n.input(0), is_per_channel ? aligned_at(n, n.input(1), 1) : n.input(1))};
}

ValueId fold(NodeReader& n, B function) {
  ValueId total = n.input(0);
  for (const ValueId next : n.inputs(1)) total = binary(n, function, total, next);
  return total;
}

ValueIds mean(NodeReader& n) {
  const ValueId total = fold(n, B::add);
  return {div(n, total, scalar_like(n, total, static_cast<double>(n.proto().inputs.size())))};
}

ValueIds clip(NodeReader& n) {
  ValueId x = n.input(0);
  if (n.opset() < 11) {
    constexpr float kLargest = std::numeric_limits<float>::max();
    return {unary(n, U::clip, x, n.real("min", -kLargest), n.real("max", kLargest))};
  }
  const auto as_attribute = [&](ValueId bound, float fallback) -> std::optional<float> {
    if (!bound) return fallback;
    const Tensor* value = n.constant_value(bound);
    if (value == nullptr || value->size() != 1) return std::nullopt;
    return static_cast<float>(real_at(*value, 0));
  };
  const ValueId low = n.optional_input(1);
  const ValueId high = n.optional_input(2);
  const auto alpha = as_attribute(low, -kInfinity);
  const auto beta = as_attribute(high, kInfinity);
  if (alpha && beta && is_float(n.element(x)) && n.element(x) != f64) return {unary(n, U::clip, x, *alpha, *beta)};
  if (low) x = binary(n, B::max, x, as_scalar(n, low));
  return {high ? binary(n, B::min, x, as_scalar(n, high)) : x};
}

ValueIds is_inf(NodeReader& n) {
  const ValueId x = n.input(0);
  const bool positive = n.flag("detect_positive", true);
  const bool negative = n.flag("detect_negative", true);
  if (positive && negative) return {unary(n, U::is_inf, x)};
  if (!positive && !negative) return {fill(n, scalar(n, boolean, 0), shape_of(n, x))};
  return {binary(n, B::equal, x, scalar_like(n, x, positive ? kInfinity : -kInfinity))};
}

ValueIds shrink(NodeReader& n) {
  const ElementType type = n.element(n.input(0));
  const ValueId x = is_float(type) ? n.input(0) : cast(n, n.input(0), f64);
  const ValueId inner = sub(n, x, mul(n, unary(n, U::sign, x), scalar_like(n, x, n.real("bias", 0))));
  const ValueId is_large = binary(n, B::greater, unary(n, U::abs, x), scalar_like(n, x, n.real("lambd", 0.5F)));
  return {cast(n, where(n, is_large, inner, scalar_like(n, x, 0)), type)};
}

/// Expm1 and Log1p. In f64 the plain formula is good to 1e-11 down to 1e-5, and two terms of the series below that.
ValueIds near_zero_function(NodeReader& n) {
  const bool is_exp = n.op() == "Expm1";
  const ValueId x = cast(n, n.input(0), f64);
  const ValueId one = scalar(n, f64, 1);
  const ValueId plain = is_exp ? sub(n, unary(n, U::exp, x), one) : unary(n, U::log, add(n, x, one));
  const ValueId series = mul(n, x, add(n, one, scaled(n, x, is_exp ? 0.5 : -0.5)));
  const ValueId is_small = binary(n, B::less, unary(n, U::abs, x), scalar(n, f64, 1e-5));
  return {cast(n, where(n, is_small, series, plain), n.element(n.input(0)))};
}

ValueId gelu(NodeReader& n) {
  return unary(n, n.choice<bool>("approximate", "none", {"none", "tanh"}) ? U::gelu_tanh : U::gelu, n.input(0));
}

ValueIds biased_gelu(NodeReader& n) {
  const ValueId bias = n.optional_input(1);
  return {unary(n, n.op() == "FastGelu" ? U::gelu_tanh : U::gelu, bias ? add(n, n.input(0), bias) : n.input(0))};
}

ValueId cast_to(NodeReader& n, ElementType type) {
  // Both concern only 8-bit floats.
  n.ignore({"saturate", "round_mode"});
  return cast(n, n.input(0), type);
}

}  // namespace

Unary named_activation(std::string_view name, const std::function<float(float)>& next_alpha,
                       const std::function<float(float)>& next_beta) {
  const std::string wanted = lower_case(name);
  for (const UnaryForm& form : kUnaryForms) {
    if (form.op.size() != wanted.size() || lower_case(form.op) != wanted) continue;
    return {form.function, form.alpha ? next_alpha(*form.alpha) : 0, form.beta ? next_beta(*form.beta) : 0};
  }
  throw Unsupported("brink does not support the activation '{}'", name);
}

void add_elementwise(Translations& table) {
  for (const UnaryForm& form : kUnaryForms) table[form.op] = plain_unary;
  for (const auto& form : kBinaryForms) table[form.first] = plain_binary;
  table["BitShift"] = [](NodeReader& n) -> ValueIds {
    const bool is_left = n.choice<bool>("direction", "", {"RIGHT", "LEFT"});
    return {binary(n, is_left ? B::shift_left : B::shift_right, n.input(0), n.input(1))};
  };
  table["Cast"] = [](NodeReader& n) -> ValueIds { return {cast_to(n, element_type(n.integer("to")))}; };
  table["CastLike"] = [](NodeReader& n) -> ValueIds { return {cast_to(n, n.element(n.input(1)))}; };
  table["Clip"] = clip;
  table["Expm1"] = table["Log1p"] = near_zero_function;
  table["GeGLU"] = [](NodeReader& n) -> ValueIds { return {mul(n, gelu(n), n.input(1))}; };
  table["Gelu"] = [](NodeReader& n) -> ValueIds { return {gelu(n)}; };
  table["IsInf"] = is_inf;
  table["Max"] = [](NodeReader& n) -> ValueIds { return {fold(n, B::max)}; };
  table["Mean"] = mean;
  table["Min"] = [](NodeReader& n) -> ValueIds { return {fold(n, B::min)}; };
  table["Mod"] = [](NodeReader& n) {
    return n.emit_all(Binary{n.flag("fmod") ? B::fmod : B::mod}, {n.input(0), n.input(1)});
  };
  table["PRelu"] = prelu;
  table["Shrink"] = shrink;
  table["Sum"] = [](NodeReader& n) -> ValueIds { return {fold(n, B::add)}; };
  table["SwiGLU"] = [](NodeReader& n) -> ValueIds {
    return {mul(n, unary(n, U::swish, n.input(0), n.real("alpha", 1)), n.input(1))};
  };
  table["Where"] = [](NodeReader& n) -> ValueIds { return {where(n, n.input(0), n.input(1), n.input(2))}; };
  table["com.microsoft.Gelu"] = table["com.microsoft.BiasGelu"] = table["com.microsoft.FastGelu"] = biased_gelu;
  table["com.microsoft.QuickGelu"] = [](NodeReader& n) -> ValueIds {
    return {unary(n, U::swish, n.input(0), n.real("alpha", 1.702F))};
  };
}

}  // namespace brink::formats::onnx
