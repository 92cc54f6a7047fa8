// What an opset lacks, from what it has. The rest is refused by spell(), with the opset that it needs.
#include <cmath>
#include <numbers>

#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/write/rewrites.h"
#include "ops/core/checks.h"
#include "ops/layers/normalization.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;
using U = Unary::Function;

Replacement in_older_opset(Builder& b, const Unary& op, const ValueIds& in, int64_t opset) {
  const ValueId x = in[0];
  const auto number = [&](double value) { return scalar_like(b, x, value); };
  const auto gelu_from = [&](ValueId odd) { return ValueIds{scaled(b, mul(b, x, add(b, odd, number(1))), 0.5)}; };
  if (op.function == U::gelu && opset < 20) return gelu_from(unary(b, U::erf, div(b, x, number(std::numbers::sqrt2))));
  if (op.function == U::gelu_tanh && opset < 20) {
    const ValueId cubic = add(b, x, scaled(b, mul(b, x, mul(b, x, x)), 0.044715));
    return gelu_from(unary(b, U::tanh, scaled(b, cubic, std::sqrt(2 / std::numbers::pi))));
  }
  if (op.function == U::is_inf && b.element(x) == f16 && opset < 20) return b.emit_all(op, {cast(b, x, f32)});
  if (op.function == U::mish && opset < 18) return ValueIds{mul(b, x, unary(b, U::tanh, unary(b, U::softplus, x)))};
  if (op.function == U::hard_swish && opset < 14)
    return ValueIds{mul(b, x, unary(b, U::hard_sigmoid, x, 1.0F / 6, 0.5F))};
  if (op.function == U::celu && op.alpha > 0 && opset < 12)
    return ValueIds{scaled(b, unary(b, U::elu, div(b, x, number(op.alpha)), 1), op.alpha)};
  // ONNX Runtime clips nothing but f32 there.
  if (op.function == U::clip && b.element(x) == f64 && opset < 12)
    return ValueIds{binary(b, B::min, binary(b, B::max, x, number(op.alpha)), number(op.beta))};
  return std::nullopt;
}

Replacement in_older_opset(Builder& b, const Binary& op, const ValueIds& in, int64_t opset) {
  if (opset >= 12) return std::nullopt;
  const ValueId x = in[0], y = in[1];
  if (op.function == B::less_or_equal || op.function == B::greater_or_equal) {
    const ValueId strictly = binary(b, op.function == B::less_or_equal ? B::less : B::greater, x, y);
    return ValueIds{binary(b, B::logical_or, strictly, binary(b, B::equal, x, y))};
  }
  if ((op.function == B::min || op.function == B::max) && !is_float(b.element(x)))
    return ValueIds{where(b, binary(b, op.function == B::min ? B::less : B::greater, x, y), x, y)};
  if (op.function == B::pow && is_float(b.element(x)) && b.element(y) != b.element(x))
    return b.emit_all(op, {x, cast(b, y, b.element(x))});
  return std::nullopt;
}

/// Before opset 13 it takes all the axes from its own on as one.
Replacement in_older_opset(Builder& b, const Softmax& op, const ValueIds& in, int64_t opset) {
  if (opset >= 13 || op.axis == Axis(-1)) return std::nullopt;
  Ints order = first_integers(b.rank(in[0]));
  if (op.axis.in(order.size()) + 1 == order.size()) return std::nullopt;
  std::swap(order[op.axis.in(order.size())], order.back());
  return ValueIds{transpose(b, b.emit(Softmax{-1, op.log}, {transpose(b, in[0], order)}), order)};
}

Replacement in_older_opset(Builder& b, const ArgReduce& op, const ValueIds& in, int64_t opset) {
  if (opset >= 12 || !op.last) return std::nullopt;
  ArgReduce first = op;
  first.last = false;
  const int64_t axis = op.axis.as_written();
  const ValueId from_end = b.emit(first, {slice(b, in[0], axis, -1, INT64_MIN, -1)});
  return ValueIds{sub(b, sub(b, extent(b, in[0], axis), scalar(b, i64, 1)), from_end)};
}

/// Without `noop_with_empty_axes`, no axes mean all. One of a single element stands in for none.
Replacement in_older_opset(Builder& b, const Reduce& op, const ValueIds& in, int64_t opset) {
  if (opset >= 18 || !at(in, 1) || b.shape(in[1]) != Shape{0}) return std::nullopt;
  return ValueIds{reduce(b, op.function, unsqueeze(b, in[0], {0}), {0}, false)};
}

Replacement in_older_opset(Builder& b, const LayerNorm& op, const ValueIds& in, int64_t opset) {
  if (opset >= 17) return std::nullopt;
  // The squares of f16 overflow early.
  const ValueId x = size_of(b.element(in[0])) < sizeof(float) ? cast(b, in[0], f32) : in[0];
  const int64_t first = op.first_axis.as_written();
  Ints axes;
  for (int64_t axis = first; axis < (first < 0 ? 0 : static_cast<int64_t>(b.rank(x))); ++axis) axes.push_back(axis);
  const ValueId centered = sub(b, x, reduce(b, Reduce::Function::mean, x, axes, true));
  const ValueId variance = reduce(b, Reduce::Function::mean, mul(b, centered, centered), axes, true);
  const ValueId deviation = unary(b, U::sqrt, add(b, variance, scalar_like(b, x, op.epsilon)));
  ValueId y = cast(b, div(b, centered, deviation), b.element(in[0]));
  if (at(in, 1)) y = mul(b, y, in[1]);
  return ValueIds{at(in, 2) ? add(b, y, in[2]) : y};
}

/// Uneven parts need their sizes before opset 18, and those must be constants before 13.
Replacement in_older_opset(Builder& b, const Split& op, const ValueIds& in, int64_t opset) {
  const int64_t axis = op.axis.as_written();
  const auto count = static_cast<int64_t>(op.count);
  if (!at(in, 1)) {
    if (opset >= 18) return std::nullopt;
    const ValueId size = list_element(b, shape_of(b, in[0]), static_cast<int64_t>(op.axis.in(b.rank(in[0]))));
    ValueIds sizes(op.count, div(b, add(b, size, integers(b, {count - 1})), integers(b, {count})));
    sizes.back() = sub(b, size, mul(b, sizes[0], integers(b, {count - 1})));
    return b.emit_all(op, {in[0], joined_lists(b, sizes)});
  }
  if (opset >= 13 || b.constant_value(in[1]) != nullptr) return std::nullopt;
  ValueIds parts;
  ValueId start = integers(b, {0});
  for (int64_t i = 0; i < count; ++i) {
    const ValueId end = add(b, start, list_element(b, in[1], i));
    parts.push_back(b.emit(Slice{}, {in[0], std::exchange(start, end), end, integers(b, {axis})}));
  }
  return parts;
}

/// A list with an entry for each of `axes`, as one for all axes. The others have theirs from `defaults`.
ValueId for_all_axes(Builder& b, ValueId list, const AxisList& axes, ValueId defaults) {
  Ints entries = first_integers(b.shape(defaults)[0].value());
  for (size_t i = 0; i < axes.size(); ++i) entries[axes[i]] = std::ssize(entries) + static_cast<int64_t>(i);
  const ValueId all = gather(b, concat(b, {defaults, list}, 0), integers(b, entries));
  return b.constant_value(all) != nullptr ? b.constant(*b.constant_value(all)) : all;
}

/// Its axes can be chosen from opset 18 on, and its region and scales left out from 13 on.
Replacement in_older_opset(Builder& b, const Resize& op, ValueIds in, int64_t opset) {
  in.resize(std::max<size_t>(in.size(), 3));
  const auto is_given = [&](size_t input) { return at(in, input) && b.shape(in[input]) != Shape{0}; };
  if (opset < 18 && !op.axes.empty() && op.aspect_ratio == Resize::AspectRatio::stretch) {
    const auto rank = static_cast<int64_t>(b.rank(in[0]));
    const AxisList axes = distinct_axes(op.axes, rank);
    if (is_given(1)) {
      AxisList bounds = axes;
      for (const size_t axis : axes) bounds.push_back(axis + rank);
      Ints whole(rank, 0);
      whole.resize(2 * rank, 1);
      in[1] = for_all_axes(b, in[1], bounds, b.constant(from_integers(b.element(in[1]), {2 * rank}, whole)));
    }
    if (is_given(2)) in[2] = for_all_axes(b, in[2], axes, b.constant(filled(f32, {rank}, 1)));
    if (is_given(3)) in[3] = for_all_axes(b, in[3], axes, shape_of(b, in[0]));
    Resize whole = op;
    whole.axes.clear();
    return b.emit_all(whole, in);
  }
  if (opset >= 13 || (in[1] && in[2])) return std::nullopt;
  for (const size_t input : {1, 2}) {
    if (!in[input]) in[input] = b.constant(Tensor(f32, {0}));
  }
  return b.emit_all(op, in);
}

template <class... Operators>
Replacement any_in_older_opset(Builder& b, const Op& op, const ValueIds& in, int64_t opset) {
  Replacement result;
  ((op.is<Operators>() ? void(result = in_older_opset(b, *op.as<Operators>(), in, opset)) : void()), ...);
  return result;
}

}  // namespace

Replacement legalize_for_opset(Builder& b, const Op& op, const ValueIds& in, int64_t opset) {
  return any_in_older_opset<Unary, Binary, Softmax, ArgReduce, Reduce, LayerNorm, Split, Resize>(b, op, in, opset);
}

}  // namespace brink::formats::onnx
