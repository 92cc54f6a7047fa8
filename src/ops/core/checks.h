#pragma once

#include "ops/core/op.h"

// What operators share to check their inputs and infer their outputs. A check that fails throws InvalidModel, and
// passes over an optional input that was left out.
namespace brink::ops {

/// The type of the first input listed, which the others must have too.
ElementType common_type(const Inputs& in, std::initializer_list<size_t> inputs);
/// The type of input 0, which must be a float.
ElementType float_type(const Inputs& in);
void require_integer(const Inputs& in, size_t input);
void require_rank(const Inputs& in, size_t input, size_t rank);
void require_rank_from(const Inputs& in, size_t input, size_t least);
void require_shape(const Inputs& in, size_t input, const Shape& expected);
/// One element, at any rank.
void require_single(const Inputs& in, size_t input);
/// For an operator that makes each element of its result from some of input 0, which then may not be empty.
void require_elements_for(const Inputs& in, const Shape& result);

/// What shapes() returns for a single output. It is quicker than a list in braces, which is copied once more.
inline Shapes one_shape(Shape shape) {
  Shapes shapes;
  shapes.push_back(std::move(shape));
  return shapes;
}

/// The better known of two sizes that must be equal. `what` completes "... differ".
Dim agreed(const Dim& a, const Dim& b, std::string_view what);
/// The product of the sizes of axes `first` up to but not including `last`.
Dim size_between(const Shape& shape, size_t first, size_t last);
/// The sizes of those axes.
Dims dims_between(const Shape& shape, size_t first, size_t last);
void append_sizes(Dims& dims, const Shape& shape, size_t first, size_t last);
/// The shape with another size on one axis.
Shape with_size(const Shape& shape, size_t axis, Dim size);
using AxisList = SmallVector<size_t, 6>;
/// The axes as indices from the front, in the order given. None may be repeated.
AxisList distinct_axes(const Ints& axes, size_t rank);
/// The axis of a broadcast result of rank `rank` that an axis of an input lines up with.
size_t aligned_axis(const Inputs& in, size_t input, size_t axis, size_t rank);
/// The rank of all the inputs broadcast together.
size_t broadcast_rank(const Inputs& in);
inline std::optional<size_t> axis_if(bool carried, size_t axis) { return carried ? std::optional(axis) : std::nullopt; }

/// A new symbol that, unlike a size, may be negative.
inline Dim unknown_integer() { return Dim::symbol("", -1); }
/// The elements of a short integer input, with a new unknown for each that is not known. Nothing if not even their
/// number is.
std::optional<Dims> integer_elements(const Inputs& in, size_t input);
/// The same for a list of sizes or counts, none of which may be negative.
std::optional<Dims> listed_sizes(const Inputs& in, size_t input);
/// A size of 1 or more that an input gives as its one element.
Dim given_size(const Inputs& in, size_t input);

/// A symbolic size is taken to be below this: models keep sizes in i32, and use its largest value for "the end".
inline constexpr int64_t kSymbolicSizeBound = INT32_MAX;

}  // namespace brink::ops
