#include "ops/core/checks.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::ops {

ElementType common_type(const Inputs& in, std::initializer_list<size_t> inputs) {
  const size_t first = *inputs.begin();
  for (const size_t input : inputs) {
    if (in.has(input) && in.element(input) != in.element(first)) {
      throw InvalidModel("input {} is {} and input {} is {}, but they must have one element type", first,
                         in.element(first), input, in.element(input));
    }
  }
  return in.element(first);
}

ElementType float_type(const Inputs& in) {
  if (!is_float(in.element(0))) throw InvalidModel("input 0 is {}, but must hold floats", in.fact(0).type);
  return in.element(0);
}

void require_integer(const Inputs& in, size_t input) {
  if (in.has(input) && (is_float(in.element(input)) || in.element(input) == ElementType::boolean)) {
    throw InvalidModel("input {} is {}, but must hold integers", input, in.fact(input).type);
  }
}

void require_rank(const Inputs& in, size_t input, size_t rank) {
  if (in.has(input) && in.shape(input).is_ranked() && in.rank(input) != rank) {
    throw InvalidModel("input {} has the shape {}, but must have rank {}", input, in.shape(input), rank);
  }
}

void require_rank_from(const Inputs& in, size_t input, size_t least) {
  if (in.has(input) && in.shape(input).is_ranked() && in.rank(input) < least) {
    throw InvalidModel("input {} has the shape {}, but must have rank {} or more", input, in.shape(input), least);
  }
}

void require_shape(const Inputs& in, size_t input, const Shape& expected) {
  if (in.has(input) && !compatible(in.shape(input), expected)) {
    throw InvalidModel("input {} has the shape {}, but must have {}", input, in.shape(input), expected);
  }
}

void require_single(const Inputs& in, size_t input) {
  if (in.has(input) && in.shape(input).is_ranked() && provably_different(in.shape(input).element_count(), 1)) {
    throw InvalidModel("input {} has the shape {}, but must be a single value", input, in.shape(input));
  }
}

void require_elements_for(const Inputs& in, const Shape& result) {
  const Dims& sizes = in.shape(0).dims();
  if (std::find(sizes.begin(), sizes.end(), 0) != sizes.end() && result.is_static() && result.element_count() != 0) {
    throw InvalidModel("input 0 has the empty shape {}, so it cannot give a result of shape {}", in.shape(0), result);
  }
}

Dim agreed(const Dim& a, const Dim& b, std::string_view what) {
  if (provably_different(a, b)) throw InvalidModel("{} differ: {} and {}", what, a, b);
  return b.is_known() ? b : a;
}

void append_sizes(Dims& dims, const Shape& shape, size_t first, size_t last) {
  for (size_t axis = first; axis < last; ++axis) dims.push_back(shape[axis]);
}

Dims dims_between(const Shape& shape, size_t first, size_t last) {
  Dims dims;
  append_sizes(dims, shape, first, last);
  return dims;
}

Dim size_between(const Shape& shape, size_t first, size_t last) {
  Dim size = 1;
  for (size_t axis = first; axis < last; ++axis) size = size * shape[axis];
  return size;
}

Shape with_size(const Shape& shape, size_t axis, Dim size) {
  Dims dims = shape.dims();
  dims.at(axis) = std::move(size);
  return dims;
}

AxisList distinct_axes(const Ints& axes, size_t rank) {
  AxisList result;
  for (const Axis axis : axes) {
    if (std::find(result.begin(), result.end(), axis.in(rank)) != result.end()) {
      throw InvalidModel("axis {} is listed twice", axis.as_written());
    }
    result.push_back(axis.in(rank));
  }
  return result;
}

size_t aligned_axis(const Inputs& in, size_t input, size_t axis, size_t rank) { return axis + rank - in.rank(input); }

size_t broadcast_rank(const Inputs& in) {
  size_t rank = 0;
  for (size_t i = 0; i < in.size(); ++i) rank = std::max(rank, in.has(i) ? in.rank(i) : 0);
  return rank;
}

std::optional<Dims> integer_elements(const Inputs& in, size_t input) {
  require_integer(in, input);
  const Tensor* constant = in.constant(input);
  if (constant != nullptr ? constant->size() <= kMostSymbolicElements : in.has_value(input)) return in.dims(input);
  if (!in.shape(input).is_static()) return std::nullopt;
  const int64_t count = in.shape(input).element_count().value();
  if (count > kMostSymbolicElements) {
    if (constant != nullptr) throw InvalidModel("input {} lists {} values, far too many", input, count);
    return std::nullopt;
  }
  Dims dims;
  while (std::ssize(dims) < count) dims.push_back(unknown_integer());
  return dims;
}

std::optional<Dims> listed_sizes(const Inputs& in, size_t input) {
  auto sizes = integer_elements(in, input);
  if (!sizes) return std::nullopt;
  if (!in.has_value(input)) return Shape::unknown(sizes->size()).dims();
  for (const Dim& size : *sizes) {
    if (size.known().value_or(0) < 0) throw InvalidModel("{} holds a negative size", *sizes);
  }
  return sizes;
}

Dim given_size(const Inputs& in, size_t input) {
  require_single(in, input);
  const auto dims = in.dims(input);
  if (dims && dims->front().known().value_or(1) < 1) throw InvalidModel("its input {} is {}, not a size", input, *dims);
  return dims ? dims->front() : Dim::unknown();
}

}  // namespace brink::ops
