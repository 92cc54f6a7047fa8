#pragma once

#include "graph/operators/build.h"

// Operators that several formats have and the dialect does not, built from those that it does. Sizes are taken from the
// tensors at run time, so the results follow a model that is reshaped.
namespace brink::formats {

/// The value, or no tensor if it depends on an input, a state or random numbers. Inference alone evaluates only small
/// tensors.
Tensor value_ahead_of_time(const Graph& graph, ValueId value);

/// A tensor of one element, as a scalar.
ValueId as_scalar(Builder& b, ValueId x);
/// The size of an axis, as an i64 scalar.
ValueId extent(Builder& b, ValueId x, int64_t axis);
/// 0, 1, ..., count - 1 as i64, for an integer scalar.
ValueId count_up(Builder& b, ValueId count);
/// The same, lying along `axis` of a tensor of that rank whose other sizes are 1.
ValueId count_along(Builder& b, ValueId count, size_t axis, size_t rank);
/// A list, laid along `axis` of a tensor of that rank.
ValueId lay_along(Builder& b, ValueId list, size_t axis, size_t rank);
/// The numbers of x's axes from `first` on, even where its rank is not known yet.
ValueId axes_from(Builder& b, ValueId x, int64_t first);
/// x * factor.
ValueId scaled(Builder& b, ValueId x, double factor);
/// Swaps the last two axes.
ValueId transpose_matrices(Builder& b, ValueId x);

/// `on` where the position along a new axis equals the index, and `off` elsewhere. All but the indices are scalars.
ValueId one_hot(Builder& b, ValueId indices, ValueId depth, ValueId off, ValueId on, int64_t axis);
/// Reverses the first lengths[n] steps of each sequence n.
ValueId reverse_sequence(Builder& b, ValueId x, ValueId lengths, Axis batch_axis, Axis time_axis);
/// As numpy.einsum, by matrix products from left to right.
ValueId einsum(Builder& b, std::string_view equation, const ValueIds& inputs);

}  // namespace brink::formats
