// Gathers and scatters.
#include "base/numbers.h"
#include "execute/gpu/bind/bind.h"
#include "ops/core/elements.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"

namespace brink::gpu {
namespace {

/// How the elements of a dense tensor find their places in an indexed one. Both views have the dense one's shape.
struct Selection {
  /// With a stride of zero where the indices decide.
  View indexed;
  /// The first coordinate of each element.
  View indices;
  // For each coordinate: the axis that it selects along.
  Ints limits = {};
  Ints strides = {};
  int64_t coordinate_stride = 0;

  void add_axis(int64_t size, int64_t indexed_stride, int64_t indices_stride) {
    indexed.shape.push_back(size);
    indices.shape.push_back(size);
    indexed.strides.push_back(indexed_stride);
    indices.strides.push_back(indices_stride);
  }
};

/// Coordinates select along `count` axes of x from `first` on. The indices' last axis lists them.
Selection select_slices(const View& x, const View& indices, size_t batch_axes, size_t first, size_t count) {
  Selection selection{{x.address, x.type}, {indices.address, indices.type}};
  selection.coordinate_stride = indices.strides.back();
  for (size_t axis = 0; axis < first; ++axis) {
    selection.add_axis(x.shape[axis], x.strides[axis], axis < batch_axes ? indices.strides[axis] : 0);
  }
  for (size_t axis = batch_axes; axis + 1 < indices.rank(); ++axis) {
    selection.add_axis(indices.shape[axis], 0, indices.strides[axis]);
  }
  for (size_t axis = first; axis < x.rank(); ++axis) {
    if (axis >= first + count) {
      selection.add_axis(x.shape[axis], x.strides[axis], 0);
    } else {
      selection.limits.push_back(x.shape[axis]);
      selection.strides.push_back(x.strides[axis]);
    }
  }
  return selection;
}

Selection select_elements(const View& x, const View& indices, Axis along) {
  const size_t axis = along.in(x.rank());
  Selection selection{{x.address, x.type, indices.shape, x.strides}, indices, {x.shape[axis]}, {x.strides[axis]}};
  selection.indexed.strides[axis] = 0;
  return selection;
}

void launch_indexing(GpuBinder& binder, const Step& step, const Selection& selection, const View& dense,
                     bool scatters) {
  const auto& [indexed, indices, limits, strides, coordinate_stride] = selection;
  if (dense.size() == 0) return;
  // Constant indices are checked now, which spares each run a wait for the kernel's verdict.
  std::pair<int, Address> fault;
  if (const Tensor* known = binder.constant(step.input(1))) {
    size_t position = 0;
    for (const int64_t index : to_integers(*known)) ops::checked_index(index, limits[position++ % limits.size()]);
  } else {
    fault = binder.fault(format("an index is outside {} of size {}", limits.size() == 1 ? "an axis" : "axes",
                                limits.size() == 1 ? std::to_string(limits[0]) : format("{}", limits)));
  }
  for (const auto& [space, at] : ranges_over({&dense, &indexed, &indices}, 1)) {
    parameters::Index arguments{.space = space,
                                .dense = at[0],
                                .indexed = at[1],
                                .indices = at[2],
                                .index_type = static_cast<int>(indices.type),
                                .element_bytes = static_cast<int>(size_of(dense.type)),
                                .scatters = scatters,
                                .coordinates = static_cast<int>(limits.size()),
                                .coordinate_stride = static_cast<int>(coordinate_stride),
                                .fault = fault.first};
    std::copy(limits.begin(), limits.end(), arguments.limits);
    std::copy(strides.begin(), strides.end(), arguments.strides);
    binder.launch(
        {"index", "", {"integers.cl"}, "index_elements"}, work_for(binder.machine(), space.items),
        {(scatters ? dense : indexed).address, (scatters ? indexed : dense).address, indices.address, fault.second},
        arguments);
  }
  binder.name_kernel(scatters ? "scatter" : "gather");
}

void launch_gather(GpuBinder& binder, const Step& step, const Selection& selection) {
  const size_t rank = selection.indexed.rank();
  const View x = binder.view(step.input(0));
  launch_indexing(binder, step, selection, binder.output(step.result(), x.rank() == rank ? x.order() : row_major(rank)),
                  false);
}

void bind_gather(GpuBinder& binder, const Step& step, const ops::Gather& op) {
  const View x = binder.view(step.input(0));
  const size_t axis = op.axis.in(x.rank());
  if (const Tensor* known = binder.constant(step.input(1)); known != nullptr && known->size() == 1) {
    const View slice = x.sliced(axis, ops::checked_index(to_integers(*known)[0], x.shape[axis]), 1);
    return binder.relabel(step.node(), 0, slice.reshaped(binder.shape(step.result())).value());
  }
  View indices = binder.view(step.input(1));
  indices.shape.push_back(1);
  indices.strides.push_back(0);
  launch_gather(binder, step, select_slices(x, indices, op.batch_axes, axis, 1));
}

void bind_gather_elements(GpuBinder& binder, const Step& step, const ops::GatherElements& op) {
  launch_gather(binder, step, select_elements(binder.view(step.input(0)), binder.view(step.input(1)), op.axis));
}

bool takes_coordinates(const GpuBinder& binder, const Step& step) {
  const int64_t count = binder.shape(step.input(1)).back();
  return count >= 1 && count <= parameters::kAxes;
}

bool bind_gather_nd(GpuBinder& binder, const Step& step, const ops::GatherND& op) {
  if (!takes_coordinates(binder, step)) return false;
  const size_t batch_axes = op.batch_axes;
  const View indices = binder.view(step.input(1));
  launch_gather(binder, step,
                select_slices(binder.view(step.input(0)), indices, batch_axes, batch_axes, indices.shape.back()));
  return true;
}

/// The result, before any update.
View copy_of_data(GpuBinder& binder, const Step& step) {
  const View x = binder.view(step.input(0));
  const View y = binder.output(step.result(), x.order());
  binder.copy(x, y);
  return y;
}

void bind_scatter_elements(GpuBinder& binder, const Step& step, const ops::ScatterElements& op) {
  const Selection selection = select_elements(copy_of_data(binder, step), binder.view(step.input(1)), op.axis);
  launch_indexing(binder, step, selection, binder.view(step.input(2)), true);
}

bool bind_scatter_nd(GpuBinder& binder, const Step& step, const ops::ScatterND&) {
  if (!takes_coordinates(binder, step)) return false;
  const View indices = binder.view(step.input(1));
  const Selection selection = select_slices(copy_of_data(binder, step), indices, 0, 0, indices.shape.back());
  launch_indexing(binder, step, selection, binder.view(step.input(2)), true);
  return true;
}

}  // namespace

bool bind_indexing(GpuBinder& binder, const Step& step) {
  return bind_as(binder, step, bind_gather) || bind_as(binder, step, bind_gather_elements) ||
         bind_as(binder, step, bind_gather_nd) || bind_as(binder, step, bind_scatter_elements) ||
         bind_as(binder, step, bind_scatter_nd);
}

}  // namespace brink::gpu
