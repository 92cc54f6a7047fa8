// Operators that move elements in a regular pattern: new views, or copies between views.
#include "devices/gpu/lower/recipe.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"

namespace brink::gpu {
namespace {

/// Gives the result the elements of `source`, in row-major order.
void pour(Lowering& l, const Fused& group, const View& source) {
  const Ints shape = l.shape(group.result());
  if (const auto same = source.reshaped(shape)) return l.relabel(group.node(), 0, *same);
  Order order = source.order_after_reshape(shape);
  if (!View::dense({}, source.type, shape, order).reshaped(source.shape)) order = row_major(shape.size());
  copy(l, source, l.output(group.result(), order, Packing::dense).reshaped(source.shape).value());
}

void lower_reshaping(Lowering& l, const Fused& group) { pour(l, group, l.view(group.input(0))); }

void lower_transpose(Lowering& l, const Fused& group) {
  l.relabel(group.node(), 0, l.view(group.input(0)).transposed(group.op<ops::Transpose>().permutation));
}

void lower_expand(Lowering& l, const Fused& group) {
  l.relabel(group.node(), 0, l.view(group.input(0)).broadcast_to(l.shape(group.result())));
}

Objection slice_objection(const Graph& graph, const Node& node) {
  return unless_constant_from(graph, node, 1, "bounds");
}

void lower_slice(Lowering& l, const Fused& group) {
  View part = l.view(group.input(0));
  size_t axis = 0;
  const auto ranges = ops::Slice::ranges(l.graph().facts(group.node().inputs));
  for (const auto& [start, count, step] : ranges.value())
    part = part.sliced(axis++, start.value(), count.value(), step);
  l.relabel(group.node(), 0, part);
}

/// The places of the parts in their whole.
std::vector<View> parts_of(const Lowering& l, const View& whole, Axis along, const ValueIds& parts) {
  const size_t axis = along.in(whole.rank());
  std::vector<View> places;
  int64_t end = 0;
  for (const ValueId part : parts) end += places.emplace_back(whole.sliced(axis, end, l.shape(part)[axis])).shape[axis];
  return places;
}

void lower_split(Lowering& l, const Fused& group) {
  const auto places = parts_of(l, l.view(group.input(0)), group.op<ops::Split>().axis, group.node().outputs);
  for (size_t i = 0; i < places.size(); ++i) l.relabel(group.node(), i, places[i]);
}

void lower_concat(Lowering& l, const Fused& group) {
  const ValueIds& parts = group.node().inputs;
  const ValueId largest = *std::max_element(
      parts.begin(), parts.end(), [&](ValueId a, ValueId b) { return product(l.shape(a)) < product(l.shape(b)); });
  const View y = l.output(group.result(), l.view(largest).order());
  const auto places = parts_of(l, y, group.op<ops::Concat>().axis, parts);
  for (size_t i = 0; i < parts.size(); ++i) copy(l, l.view(parts[i]), places[i]);
}

void lower_tile(Lowering& l, const Fused& group) {
  const View x = l.view(group.input(0));
  const View y = l.output(group.result(), x.order());
  Ints once;
  Ints repeated;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    once.insert(once.end(), {1, x.shape[axis]});
    repeated.insert(repeated.end(), {y.shape[axis] / x.shape[axis], x.shape[axis]});
  }
  copy(l, x.reshaped(once).value().broadcast_to(repeated), y.reshaped(repeated).value());
}

template <class Blocks>
void lower_blocks(Lowering& l, const Fused& group) {
  constexpr bool kSpreads = std::is_same_v<Blocks, ops::DepthToSpace>;
  const auto& [block, order] = group.op<Blocks>();
  const View x = l.view(group.input(0));
  const View y = l.output(group.result(), channels_last(4));
  const View& deep = kSpreads ? x : y;
  const View& wide = kSpreads ? y : x;

  // Both as [image, channel, line, line in the block, column, column in the block].
  const View cells = wide.reshaped({wide.shape[0], wide.shape[1], deep.shape[2], block, deep.shape[3], block}).value();
  const bool is_block_major = order == ops::BlockOrder::blocks_first;
  const int64_t channel = deep.strides[1] * (is_block_major ? 1 : block * block);
  const int64_t cell = deep.strides[1] * (is_block_major ? wide.shape[1] : 1);
  const View stack{deep.address,
                   deep.type,
                   cells.shape,
                   {deep.strides[0], channel, deep.strides[2], cell * block, deep.strides[3], cell}};
  copy(l, kSpreads ? stack : cells, kSpreads ? cells : stack);
}

}  // namespace

Recipes movement_recipes() {
  using enum Recipe::Types;
  return {
      {ops::only_reshapes, any, lower_reshaping},
      {is<ops::Transpose>, any, lower_transpose},
      {is<ops::Expand>, any, lower_expand},
      {is<ops::Slice>, any, lower_slice, slice_objection},
      {is<ops::Split>, any, lower_split},
      {is<ops::Concat>, any, lower_concat},
      {is<ops::Tile>, any, lower_tile},
      {is<ops::DepthToSpace>, any, lower_blocks<ops::DepthToSpace>},
      {is<ops::SpaceToDepth>, any, lower_blocks<ops::SpaceToDepth>},
  };
}

}  // namespace brink::gpu
