#pragma once

#include "ops/core/op.h"

// What gathering and scattering share: the elements of input 0 that the indices of input 1 select.
namespace brink::ops {

ElementTypes indexed_types(const Inputs& in);
/// The leading axes that the data and the indices share.
Dims batch_dims(const Inputs& in, size_t batch_axes);
void check_element_indices(const Inputs& in, Axis axis);
/// The shape of the slices that coordinates select, all together.
Shape selected_shape(const Inputs& in, size_t batch_axes);

/// Runs of `length` elements of the data, one for each index or coordinate.
struct IndexedRuns {
  Ints offsets;
  int64_t length = 1;
};

IndexedRuns select_elements(const Tensor& x, const Tensor& indices, Axis axis);
IndexedRuns select_slices(const Tensor& x, const Tensor& indices, size_t batch_axes);

}  // namespace brink::ops
