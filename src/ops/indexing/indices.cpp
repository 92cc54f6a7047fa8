#include "ops/indexing/indices.h"

#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {

ElementTypes indexed_types(const Inputs& in) {
  require_integer(in, 1);
  return {common_type(in, {0, 2})};
}

Dims batch_dims(const Inputs& in, size_t batch_axes) {
  Dims dims;
  for (size_t axis = 0; axis < batch_axes; ++axis) {
    dims.push_back(agreed(in.shape(0)[axis], in.shape(1)[axis], "the batch sizes of the data and the indices"));
  }
  return dims;
}

void check_element_indices(const Inputs& in, Axis axis) {
  require_rank(in, 1, in.rank(0));
  const size_t along = axis.in(in.rank(0));
  for (size_t a = 0; a < in.rank(0); ++a) {
    if (a != along && provably_at_most(in.shape(0)[a] + 1, in.shape(1)[a])) {
      throw InvalidModel("indices of shape {} reach outside data of shape {}", in.shape(1), in.shape(0));
    }
  }
}

Shape selected_shape(const Inputs& in, size_t batch_axes) {
  require_rank_from(in, 1, 1);
  const Shape& x = in.shape(0);
  const Shape& indices = in.shape(1);
  const auto depth = indices.dims().back().known();
  if (batch_axes >= indices.rank() || batch_axes + depth.value_or(0) > x.rank()) {
    throw InvalidModel("indices of shape {} do not fit data of shape {} with {} batch axes", indices, x, batch_axes);
  }
  if (!depth) return Shape::unranked();
  Dims dims = batch_dims(in, batch_axes);
  append_sizes(dims, indices, batch_axes, indices.rank() - 1);
  append_sizes(dims, x, batch_axes + *depth, x.rank());
  return dims;
}

IndexedRuns select_elements(const Tensor& x, const Tensor& indices, Axis axis) {
  const size_t along = axis.in(x.rank());
  Ints strides = row_major_strides(x.shape());
  const int64_t step = std::exchange(strides[along], 0);
  Ints offsets = to_integers(indices);
  Ints position(x.rank());
  for (int64_t& offset : offsets) {
    offset = offset_of(position, strides) + checked_index(offset, x.shape()[along]) * step;
    brink::advance(position, indices.shape());
  }
  return {std::move(offsets)};
}

IndexedRuns select_slices(const Tensor& x, const Tensor& indices, size_t batch_axes) {
  const Ints coordinates = to_integers(indices);
  const Ints strides = row_major_strides(x.shape());
  const int64_t depth = indices.shape().back();
  const int64_t count = product(std::span(indices.shape()).first(indices.rank() - 1));
  const int64_t batches = product(std::span(x.shape()).first(batch_axes));
  IndexedRuns runs{{}, product(std::span(x.shape()).subspan(batch_axes + depth))};
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = i / (count / batches) * (x.size() / batches);
    for (int64_t k = 0; k < depth; ++k) {
      offset += checked_index(coordinates[i * depth + k], x.shape()[batch_axes + k]) * strides[batch_axes + k];
    }
    runs.offsets.push_back(offset);
  }
  return runs;
}

}  // namespace brink::ops
