// ONNX Runtime has kernels for fewer element types than ONNX allows. It computes f16 in f32 by itself.
#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/write/rewrites.h"
#include "graph/operators/control_flow.h"
#include "ops/core/elements.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/range.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/indexing/unique.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/determinant.h"
#include "ops/reduction/dft.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/non_max_suppression.h"
#include "ops/vision/resize.h"
#include "ops/vision/roi_align.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using U = Unary::Function;

ValueId with_type(Builder& b, ValueId x, ElementType type) {
  if (!x || b.element(x) == type) return x;
  return b.constant_value(x) != nullptr ? b.constant(converted(*b.constant_value(x), type)) : cast(b, x, type);
}

template <class T>
bool is_among(T value, std::initializer_list<T> values) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

[[noreturn]] void refuse_type(const Op& op, ElementType type) {
  throw Unsupported("ONNX Runtime has no {} for {}, and a narrower type would change the result", op.name(), type);
}

/// Whether the result follows from the elements' bits alone, so that u64 can pass through it as i64.
bool ignores_sign(const Op& op) {
  const auto* unary = op.as<Unary>();
  const auto* reduce = op.as<Reduce>();
  return op.is<Where>() || op.is<CumSum>() || (unary != nullptr && unary->function == U::neg) ||
         (reduce != nullptr && is_among(reduce->function, {Reduce::Function::sum, Reduce::Function::prod}));
}

/// The arithmetic kernels are for floats, i32 and i64, and a few for u64.
ElementType arithmetic_type(const Op& op, ElementType type) {
  if (type == bf16 || (type == f16 && is_any_of<Range, CumSum>(op))) return f32;
  if (type != u64) return type == u32 ? i64 : !is_float(type) && size_of(type) < 4 ? i32 : type;
  const auto* binary = op.as<Binary>();
  if (ignores_sign(op) || (binary != nullptr && binary->function == B::pow)) return i64;
  if (!is_any_of<Binary, Unary, MatMul>(op)) refuse_type(op, type);
  return type;
}

bool is_byte(ElementType type) { return type == i8 || type == u8; }

/// The type to compute in.
ElementType working_type(const Op& op, ElementType type) {
  const auto* binary = op.as<Binary>();
  const auto* unary = op.as<Unary>();
  if (binary != nullptr && binary->function >= B::logical_and && binary->function <= B::shift_right) return type;
  if (unary != nullptr && (unary->function == U::logical_not || unary->function == U::bitwise_not)) return type;
  if (unary != nullptr && unary->function == U::celu && type == f16) return f32;
  if (is_any_of<Binary, Unary, Where, Reduce, ArgReduce, TopK, CumSum, MatMul, Range>(op))
    return arithmetic_type(op, type);
  if (op.is<Pad>()) return type == i16 || type == u16 ? i32 : type == bf16 ? f32 : type;
  if (op.is<NonZero>()) return type == f32 || type == i32 || type == i64 ? type : boolean;
  if (op.is<NonMaxSuppression>()) return f32;
  if (op.is<Unique>() && type == u64) refuse_type(op, type);
  if (op.is<Unique>() && !is_float(type)) return i64;
  if (op.is<MaxPool>() && !is_float(type) && !is_byte(type)) {
    if (size_of(type) == sizeof(int64_t)) refuse_type(op, type);
    return size_of(type) == sizeof(std::int32_t) ? f64 : f32;
  }
  const bool lacks_f64 =
      is_any_of<Conv, ConvTranspose, AveragePool, GroupNorm, LocalResponseNorm, Determinant, Recurrent>(op);
  if (lacks_f64 && type == f64) refuse_type(op, type);
  const auto* scatter = op.as<ScatterND>();
  const auto* scatter_elements = op.as<ScatterElements>();
  const bool combines = (scatter != nullptr && scatter->mode != ScatterMode::replace) ||
                        (scatter_elements != nullptr && scatter_elements->mode != ScatterMode::replace);
  if (combines && type == f16) return f32;
  const bool lacks_bf16 =
      lacks_f64 || combines ||
      is_any_of<Expand, Tile, MaxPool, Resize, Softmax, BatchNorm, LayerNorm, GridSample, RoiAlign, Dft, Unique>(op);
  return lacks_bf16 && type == bf16 ? f32 : type;
}

Replacement in_working_type(Builder& b, const Op& op, ValueIds in) {
  const size_t first = op.is<Where>() ? 1 : 0;
  const ElementType type = b.element(in[first]);
  const ElementType working = working_type(op, type);
  if (working == type) return std::nullopt;
  const std::vector<Fact> wanted = op.infer(b.graph().facts(in));
  for (size_t i = first; i < in.size(); ++i) {
    if (in[i] && b.element(in[i]) == type) in[i] = with_type(b, in[i], working);
  }
  ValueIds out = b.emit_all(op, in);
  const auto* reduction = op.as<Reduce>();
  const bool is_max = reduction != nullptr && reduction->function == Reduce::Function::max;
  const bool is_min = reduction != nullptr && reduction->function == Reduce::Function::min;
  const Shape shape = b.shape(in[first]);
  if ((is_max || is_min) && !is_float(type) && (!shape.is_static() || shape.element_count() == 0)) {
    // The extreme of no elements is the end of the narrow type's range, not of the wide one's.
    const Tensor end = is_max ? lowest_value(type) : highest_value(type);
    out[0] = binary(b, is_max ? B::max : B::min, out[0], b.constant(converted(end, working)));
  }
  for (size_t i = 0; i < out.size(); ++i) out[i] = cast(b, out[i], wanted[i].type.element);
  return out;
}

ValueId where_negative(Builder& b, ValueId x, ValueId instead) {
  return where(b, binary(b, B::less, x, scalar_like(b, x, 0)), instead, x);
}

/// exp(x) - 1 for x <= 0, in a form that does not cancel.
ValueId exp_less_one(Builder& b, ValueId x) {
  return mul(b, unary(b, U::tanh, scaled(b, x, 0.5)), add(b, unary(b, U::exp, x), scalar_like(b, x, 1)));
}

/// The functions that have no kernel for f64, from those that have one.
Replacement in_f64(Builder& b, const Unary& op, ValueId x) {
  const auto plus = [&](ValueId y, double amount) { return add(b, y, scalar_like(b, y, amount)); };
  const auto ramp = [&](double slope, double offset) {
    return unary(b, U::clip, plus(scaled(b, x, slope), offset), 0, 1);
  };
  const auto elu = [&](ValueId exponent) {
    return where_negative(b, x, scaled(b, exp_less_one(b, exponent), op.alpha));
  };
  switch (op.function) {
    case U::leaky_relu:
      return ValueIds{where_negative(b, x, scaled(b, x, op.alpha))};
    case U::thresholded_relu:
      return ValueIds{where(b, binary(b, B::greater, x, scalar_like(b, x, op.alpha)), x, scalar_like(b, x, 0))};
    case U::hard_sigmoid:
      return ValueIds{ramp(op.alpha, op.beta)};
    case U::hard_swish:
      return ValueIds{mul(b, x, ramp(1.0 / 6, 0.5))};
    case U::elu:
      return ValueIds{elu(x)};
    case U::selu:
      return ValueIds{scaled(b, elu(x), op.beta)};
    case U::celu:
      return ValueIds{elu(scaled(b, x, 1.0 / op.alpha))};
    case U::softsign:
      return ValueIds{div(b, x, plus(unary(b, U::abs, x), 1))};
    case U::tan:
      return ValueIds{div(b, unary(b, U::sin, x), unary(b, U::cos, x))};
    default:
      break;
  }
  const bool has_kernel = op.function <= U::log || is_among(op.function, {U::sin, U::cos, U::tanh, U::relu, U::clip,
                                                                          U::sigmoid, U::swish, U::is_nan, U::is_inf});
  if (!has_kernel) refuse_type(op, f64);
  return std::nullopt;
}

Replacement on_integers(Builder& b, const Unary& op, ValueId x) {
  const ElementType type = b.element(x);
  if (is_among(op.function, {U::abs, U::neg, U::sign, U::logical_not, U::bitwise_not})) return std::nullopt;
  if (is_among(op.function, {U::floor, U::ceil, U::round})) return ValueIds{x};
  if (op.function == U::relu) return ValueIds{binary(b, B::max, x, scalar(b, type, 0))};
  const ValueId reals = cast(b, x, op.function == U::erf ? f32 : f64);
  const ValueId y = b.emit(op, {reals});
  if (b.element(y) == boolean) return ValueIds{y};
  // An integer that is left alone may be too long for f64.
  return ValueIds{where(b, binary(b, B::equal, y, reals), x, cast(b, y, type))};
}

Replacement with_operand_types(Builder& b, const Binary& op, const ValueIds& in) {
  if (op.function == B::prelu && !is_among(b.element(in[0]), {f16, f32})) {
    return ValueIds{where_negative(b, in[0], mul(b, in[0], in[1]))};
  }
  const ElementType exponent = b.element(in[1]);
  if (op.function != B::pow || is_among(exponent, {b.element(in[0]), f32, f64, i32, i64})) return std::nullopt;
  return b.emit_all(op, {in[0], with_type(b, in[1], is_float(exponent) ? f32 : i64)});
}

/// Moves the elements of any type as `op` moves their positions.
ValueIds moved_by_position(Builder& b, const Op& op, ValueIds in, ElementType position_type) {
  const ValueId elements = reshape(b, in[0], Ints{-1});
  in[0] = reshape(b, cast(b, count_up(b, extent(b, elements, 0)), position_type), shape_of(b, in[0]));
  return {gather(b, elements, cast(b, b.emit(op, in), i64))};
}

Replacement resized_in_other_type(Builder& b, const Resize& op, ValueIds in) {
  const ElementType type = b.element(in[0]);
  if (type == f32 || type == f16) return std::nullopt;
  if (op.mode == Resize::Mode::nearest && (is_byte(type) || type == i32)) return std::nullopt;
  const bool only_picks = op.mode == Resize::Mode::nearest && op.coordinates != Resize::Coordinates::tf_crop_and_resize;
  if (size_of(type) > sizeof(std::int16_t) && only_picks) return moved_by_position(b, op, in, i32);
  if (size_of(type) == sizeof(double)) refuse_type(op, type);
  // Its own kernels cut the fraction off a blend of integers.
  in[0] = cast(b, in[0], f32);
  const ValueId y = unary(b, U::round, b.emit(op, in));
  const auto end = [](const Tensor& value) { return static_cast<float>(real_at(value, 0)); };
  return ValueIds{cast(b, unary(b, U::clip, y, end(lowest_value(type)), end(highest_value(type))), type)};
}

}  // namespace

void convert_indices(Builder& b, const Op& op, ValueIds& in) {
  const auto list = [&](size_t index) {
    if (!at(in, index)) return;
    in[index] = with_type(b, in[index], i64);
    if (b.shape(in[index]).is_ranked() && b.rank(in[index]) != 1) in[index] = as_list(b, in[index]);
  };
  const auto convert = [&](size_t index, ElementType type) {
    if (at(in, index)) in[index] = with_type(b, in[index], type);
  };
  if (only_reshapes(op) || op.is<Expand>() || op.is<Tile>() || op.is<Split>() || op.is<Reduce>() || op.is<Pad>() ||
      op.is<TopK>()) {
    list(1);
  } else if (op.is<Slice>()) {
    for (size_t index = 1; index < in.size(); ++index) list(index);
  } else if (op.is<Gather>() || op.is<GatherElements>() || op.is<ScatterElements>() || op.is<CumSum>()) {
    if (b.element(in[1]) != i32) convert(1, i64);
  } else if (op.is<GatherND>() || op.is<ScatterND>()) {
    convert(1, i64);
  } else if (op.is<Resize>()) {
    convert(2, f32);
    list(3);
  } else if (op.is<NonMaxSuppression>() || op.is<RoiAlign>()) {
    convert(2, i64);
  } else if (op.is<Recurrent>()) {
    convert(Recurrent::kLengths, i32);
  } else if (op.is<Loop>()) {
    convert(0, i64);
  }
}

Replacement legalize_types(Builder& b, const Op& op, const ValueIds& in) {
  if (!at(in, op.is<Where>() ? 1 : 0)) return std::nullopt;
  if (Replacement result = in_working_type(b, op, in)) return result;
  const ElementType type = b.element(in[0]);
  if (const auto* unary = op.as<Unary>()) {
    return type == f64 ? in_f64(b, *unary, in[0]) : is_float(type) ? std::nullopt : on_integers(b, *unary, in[0]);
  }
  if (const auto* binary = op.as<Binary>()) return with_operand_types(b, *binary, in);
  if (const auto* resize = op.as<Resize>()) return resized_in_other_type(b, *resize, in);
  const bool has_kernel = !is_any_of<DepthToSpace, SpaceToDepth>(op) || is_among(type, {f16, f32, f64, i8, u8});
  return has_kernel ? Replacement() : moved_by_position(b, op, in, f64);
}

}  // namespace brink::formats::onnx
