#include "graph/operators/build.h"

#include <algorithm>

#include "base/numbers.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/movement/concat.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"

namespace brink::ops {
namespace {

Ints channels_last_order(size_t rank) {
  Ints order = first_integers(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace

ValueId integers(Builder& b, const Ints& values) { return b.constant(integer_list(values)); }
ValueId scalar(Builder& b, ElementType type, double value) { return b.constant(filled(type, {}, value)); }
ValueId scalar_like(Builder& b, ValueId like, double value) { return scalar(b, b.element(like), value); }

ValueId unary(Builder& b, Unary::Function function, ValueId x, float alpha, float beta) {
  return b.emit(Unary{function, alpha, beta}, {x});
}
ValueId binary(Builder& b, Binary::Function function, ValueId x, ValueId y) { return b.emit(Binary{function}, {x, y}); }
ValueId add(Builder& b, ValueId x, ValueId y) { return binary(b, Binary::Function::add, x, y); }
ValueId sub(Builder& b, ValueId x, ValueId y) { return binary(b, Binary::Function::sub, x, y); }
ValueId mul(Builder& b, ValueId x, ValueId y) { return binary(b, Binary::Function::mul, x, y); }
ValueId div(Builder& b, ValueId x, ValueId y) { return binary(b, Binary::Function::div, x, y); }
ValueId where(Builder& b, ValueId condition, ValueId x, ValueId y) { return b.emit(Where{}, {condition, x, y}); }
ValueId cast(Builder& b, ValueId x, ElementType to) { return b.element(x) == to ? x : b.emit(Cast{to}, {x}); }

ValueId reduce(Builder& b, Reduce::Function function, ValueId x, const Ints& axes, bool keep_dims) {
  return b.emit(Reduce{function, keep_dims}, {x, integers(b, axes)});
}

ValueId reshape(Builder& b, ValueId x, const Ints& sizes) { return reshape(b, x, integers(b, sizes)); }
ValueId reshape(Builder& b, ValueId x, ValueId sizes) { return b.emit(Reshape{}, {x, sizes}); }

ValueId squeeze(Builder& b, ValueId x, const Ints& axes) {
  return axes.empty() ? x : b.emit(Squeeze{}, {x, integers(b, axes)});
}

ValueId unsqueeze(Builder& b, ValueId x, const Ints& axes) {
  return axes.empty() ? x : b.emit(Unsqueeze{}, {x, integers(b, axes)});
}

ValueId transpose(Builder& b, ValueId x, const Ints& permutation) {
  return is_identity_permutation(permutation) ? x : b.emit(Transpose{permutation}, {x});
}

ValueId to_channels_first(Builder& b, ValueId x, size_t rank) {
  return transpose(b, x, inverse_permutation(channels_last_order(rank)));
}

ValueId to_channels_last(Builder& b, ValueId x, size_t rank) { return transpose(b, x, channels_last_order(rank)); }

ValueId concat(Builder& b, ValueIds parts, Axis axis) {
  return parts.size() == 1 ? parts[0] : b.emit(Concat{axis}, std::move(parts));
}

ValueId slice(Builder& b, ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return b.emit(Slice{}, {x, integers(b, {start}), integers(b, {end}), integers(b, {axis}), integers(b, {step})});
}

ValueId gather(Builder& b, ValueId x, ValueId indices, Axis axis) { return b.emit(Gather{axis}, {x, indices}); }
ValueId fill(Builder& b, ValueId value, ValueId sizes) { return b.emit(Expand{}, {value, sizes}); }
ValueId shape_of(Builder& b, ValueId x) { return b.emit(ShapeOf{}, {x}); }
ValueId size_of_axis(Builder& b, ValueId x, int64_t axis) { return gather(b, shape_of(b, x), integers(b, {axis})); }

}  // namespace brink::ops
