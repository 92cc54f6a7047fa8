// Gathers and scatters.
#include "base/numbers.h"
#include "devices/gpu/lower/recipe.h"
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

void emit_indexing(Lowering& l, const Fused& group, const Selection& selection, const View& dense, bool scatters) {
  const auto& [indexed, indices, limits, strides, coordinate_stride] = selection;
  if (dense.size() == 0) return;
  // Constant indices are checked now, which spares each run a wait for the kernel's verdict.
  std::pair<int, Address> fault;
  if (const Tensor* known = l.graph().constant(group.input(1))) {
    size_t position = 0;
    for (const int64_t index : to_integers(*known)) ops::checked_index(index, limits[position++ % limits.size()]);
  } else {
    fault = l.fault(format("an index is outside {} of size {}", limits.size() == 1 ? "an axis" : "axes",
                           limits.size() == 1 ? std::to_string(limits[0]) : format("{}", limits)));
  }
  for (const auto& [space, at] : walks_over({&dense, &indexed, &indices}, 1)) {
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
    l.launch(
        {"index", "", {"integers.cl"}, "index_elements"}, work_for(l.machine(), space.items),
        {(scatters ? dense : indexed).address, (scatters ? indexed : dense).address, indices.address, fault.second},
        arguments);
  }
  l.label_step(scatters ? "scatter" : "gather");
}

void emit_gather(Lowering& l, const Fused& group, const Selection& selection) {
  const size_t rank = selection.indexed.rank();
  const View x = l.view(group.input(0));
  emit_indexing(l, group, selection, l.output(group.result(), x.rank() == rank ? x.order() : row_major(rank)), false);
}

void lower_gather(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::Gather>();
  const View x = l.view(group.input(0));
  const size_t axis = op.axis.in(x.rank());
  if (const Tensor* known = l.graph().constant(group.input(1)); known != nullptr && known->size() == 1) {
    const View slice = x.sliced(axis, ops::checked_index(to_integers(*known)[0], x.shape[axis]), 1);
    return l.relabel(group.node(), 0, slice.reshaped(l.shape(group.result())).value());
  }
  View indices = l.view(group.input(1));
  indices.shape.push_back(1);
  indices.strides.push_back(0);
  emit_gather(l, group, select_slices(x, indices, op.batch_axes, axis, 1));
}

void lower_gather_elements(Lowering& l, const Fused& group) {
  emit_gather(l, group,
              select_elements(l.view(group.input(0)), l.view(group.input(1)), group.op<ops::GatherElements>().axis));
}

Objection coordinates_objection(const Graph& graph, const Node& node) {
  const int64_t count = graph.shape(node.inputs[1]).sizes().back();
  if (count >= 1 && count <= parameters::kAxes) return std::nullopt;
  return format("the GPU takes indices of 1 to {} coordinates, not {}", +parameters::kAxes, count);
}

void lower_gather_nd(Lowering& l, const Fused& group) {
  const size_t batch_axes = group.op<ops::GatherND>().batch_axes;
  const View indices = l.view(group.input(1));
  emit_gather(l, group, select_slices(l.view(group.input(0)), indices, batch_axes, batch_axes, indices.shape.back()));
}

template <class Scatter>
Objection scatter_objection(const Graph& graph, const Node& node) {
  if (node.op.as<Scatter>()->mode != ops::ScatterMode::replace) return "the GPU scatters only by replacing";
  return std::is_same_v<Scatter, ops::ScatterND> ? coordinates_objection(graph, node) : std::nullopt;
}

/// The result, before any update.
View copy_of_data(Lowering& l, const Fused& group) {
  const View x = l.view(group.input(0));
  const View y = l.output(group.result(), x.order());
  copy(l, x, y);
  return y;
}

void lower_scatter_elements(Lowering& l, const Fused& group) {
  const Selection selection =
      select_elements(copy_of_data(l, group), l.view(group.input(1)), group.op<ops::ScatterElements>().axis);
  emit_indexing(l, group, selection, l.view(group.input(2)), true);
}

void lower_scatter_nd(Lowering& l, const Fused& group) {
  const View indices = l.view(group.input(1));
  const Selection selection = select_slices(copy_of_data(l, group), indices, 0, 0, indices.shape.back());
  emit_indexing(l, group, selection, l.view(group.input(2)), true);
}

}  // namespace

Recipes indexing_recipes() {
  using enum Recipe::Types;
  return {
      {is<ops::Gather>, any, lower_gather},
      {is<ops::GatherElements>, any, lower_gather_elements},
      {is<ops::GatherND>, any, lower_gather_nd, coordinates_objection},
      {is<ops::ScatterElements>, any, lower_scatter_elements, scatter_objection<ops::ScatterElements>},
      {is<ops::ScatterND>, any, lower_scatter_nd, scatter_objection<ops::ScatterND>},
  };
}

}  // namespace brink::gpu
