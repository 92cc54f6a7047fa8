#pragma once

#include "graph/builder.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/reduce.h"

// Shorthands for readers and passes. Each emits nodes and returns the result; one with nothing to do returns its input.
namespace brink::ops {

/// A constant list of i64.
ValueId integers(Builder& b, const Ints& values);
/// A constant scalar.
ValueId scalar(Builder& b, ElementType type, double value);
ValueId scalar_like(Builder& b, ValueId like, double value);

ValueId unary(Builder& b, Unary::Function function, ValueId x, float alpha = 0, float beta = 0);
ValueId binary(Builder& b, Binary::Function function, ValueId x, ValueId y);
ValueId add(Builder& b, ValueId x, ValueId y);
ValueId sub(Builder& b, ValueId x, ValueId y);
ValueId mul(Builder& b, ValueId x, ValueId y);
ValueId div(Builder& b, ValueId x, ValueId y);
ValueId where(Builder& b, ValueId condition, ValueId x, ValueId y);
ValueId cast(Builder& b, ValueId x, ElementType to);
ValueId reduce(Builder& b, Reduce::Function function, ValueId x, const Ints& axes, bool keep_dims);

/// One size may be -1. A 0 means zero.
ValueId reshape(Builder& b, ValueId x, const Ints& sizes);
ValueId reshape(Builder& b, ValueId x, ValueId sizes);
ValueId squeeze(Builder& b, ValueId x, const Ints& axes);
ValueId unsqueeze(Builder& b, ValueId x, const Ints& axes);
ValueId transpose(Builder& b, ValueId x, const Ints& permutation);
/// [N, spatial..., C] to [N, C, spatial...] and back, for a tensor of that rank.
ValueId to_channels_first(Builder& b, ValueId x, size_t rank);
ValueId to_channels_last(Builder& b, ValueId x, size_t rank);
ValueId concat(Builder& b, ValueIds parts, Axis axis);
/// As x[start:end:step] along one axis; INT64_MAX is "to the end".
ValueId slice(Builder& b, ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
ValueId gather(Builder& b, ValueId x, ValueId indices, Axis axis = 0);
/// `value`, a scalar, repeated to the given sizes.
ValueId fill(Builder& b, ValueId value, ValueId sizes);

/// The sizes of x as a list of i64, which follow x if the model is reshaped.
ValueId shape_of(Builder& b, ValueId x);
/// The same for one axis, as a list of one.
ValueId size_of_axis(Builder& b, ValueId x, int64_t axis);

}  // namespace brink::ops
