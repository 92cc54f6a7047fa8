#include "execute/binding/movement.h"

// Operators that move elements in a regular pattern. Most only relabel a view; the rest are strided copies.
#include "base/errors.h"
#include "base/numbers.h"
#include "ops/elementwise/assertion.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"

namespace brink {
namespace {

/// Copies the view's elements, in row-major order, into the result.
void copy_reshaped(Binder& binder, const View& source, ValueId result, const Order& order) {
  const View y = binder.output(result, order, Packing::dense);
  // The order keeps the axes that merge together, unless strides that overlap made two groups of them tie.
  if (const auto target = y.reshaped(source.shape)) return binder.copy(source, *target);
  binder.copy(*binder.packed(source, row_major(source.rank()), Packing::dense).reshaped(y.shape), y);
}

void bind_reshape(Binder& binder, const Node& node) {
  const View x = binder.view(node.inputs[0]);
  const Ints shape = binder.shape(node.outputs[0]);
  if (const auto view = x.reshaped(shape)) return binder.relabel(node, 0, *view);
  copy_reshaped(binder, x, node.outputs[0], x.order_after_reshape(shape));
}

bool bind_assertion(Binder& binder, const Node& node, const ops::Assertion& op) {
  const Tensor* condition = binder.constant(node.inputs[1]);
  if (condition == nullptr) return false;
  if (!ops::Assertion::holds(*condition)) throw InvalidArgument("{}", op.failure);
  binder.relabel(node, 0, binder.view(node.inputs[0]));
  return true;
}

bool bind_slice(Binder& binder, const Node& node) {
  const auto ranges = ops::Slice::ranges(binder.inputs(node));
  if (!ranges) return false;
  View view = binder.view(node.inputs[0]);
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    const ops::Slice::Range& range = (*ranges)[axis];
    view = view.sliced(axis, range.start.value(), range.count.value(), range.step);
  }
  binder.relabel(node, 0, view);
  return true;
}

void bind_split(Binder& binder, const Node& node, const ops::Split& op) {
  const View x = binder.view(node.inputs[0]);
  const size_t axis = op.axis.in(x.rank());
  int64_t start = 0;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const int64_t count = binder.shape(node.outputs[i])[axis];
    binder.relabel(node, i, x.sliced(axis, start, count));
    start += count;
  }
}

void bind_concat(Binder& binder, const Node& node, const ops::Concat& op) {
  const auto size_of_part = [&](ValueId part) { return binder.fact(part).type.shape.element_count().value(); };
  const Order order = binder.view(*std::ranges::max_element(node.inputs, {}, size_of_part)).order();
  const size_t axis = op.axis.in(order.size());
  const View y = binder.output(node.outputs[0], order, Packing::any);
  int64_t start = 0;
  for (const ValueId input : node.inputs) {
    // Asked for only now: placing the output may have settled where a sliding state lies.
    const View part = binder.view(input);
    binder.copy(part, y.sliced(axis, start, part.shape[axis]));
    start += part.shape[axis];
  }
}

/// The margins that do not hold a constant are copies of the middle, one axis after the other.
bool bind_pad(Binder& binder, const Node& node, const ops::Pad& op) {
  using Mode = ops::Pad::Mode;
  const auto pads = binder.inputs(node).integers(1);
  const View x = binder.view(node.inputs[0]);
  if (!pads || x.size() == 0) return false;
  const Ints before(pads->begin(), pads->begin() + std::ssize(x.shape));
  const Ints after(pads->begin() + std::ssize(x.shape), pads->end());
  if (op.mode == Mode::constant) {
    const View value =
        node.inputs.size() > 2 ? *binder.view(node.inputs[2]).reshaped({}) : binder.filled(x.type, {}, 0);
    copy_with_padding(binder, x, binder.output(node.outputs[0], x.order(), Packing::any), before, value);
    return true;
  }
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t most = op.mode == Mode::edge ? INT64_MAX : x.shape[axis] - (op.mode == Mode::reflect ? 1 : 0);
    if (std::min(before[axis], after[axis]) < 0 || std::max(before[axis], after[axis]) > most) return false;
  }

  View filled = binder.output(node.outputs[0], x.order(), Packing::any);
  for (size_t axis = 0; axis < x.rank(); ++axis) filled = filled.sliced(axis, before[axis], x.shape[axis]);
  binder.copy(x, filled);
  const int64_t step = op.mode == Mode::edge ? 0 : op.mode == Mode::wrap ? 1 : -1;
  const int64_t skipped = op.mode == Mode::reflect ? 1 : 0;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape[axis];
    const int64_t before_from = step == 0 ? 0 : step == 1 ? size - before[axis] : before[axis] - 1 + skipped;
    const int64_t after_from = step == 1 ? 0 : size - 1 - skipped;
    binder.copy(filled.sliced(axis, before_from, before[axis], step), filled.sliced(axis, -before[axis], before[axis]));
    binder.copy(filled.sliced(axis, after_from, after[axis], step), filled.sliced(axis, size, after[axis]));
    filled = filled.sliced(axis, -before[axis], before[axis] + size + after[axis]);
  }
  return true;
}

void bind_tile(Binder& binder, const Node& node) {
  const View x = binder.view(node.inputs[0]);
  const Ints shape = binder.shape(node.outputs[0]);
  View repeated{x.address, x.type};
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    repeated.shape.insert(repeated.shape.end(), {shape[axis] / x.shape[axis], x.shape[axis]});
    repeated.strides.insert(repeated.strides.end(), {0, x.strides[axis]});
  }
  copy_reshaped(binder, repeated, node.outputs[0], x.order());
}

/// The two sides of DepthToSpace as [N, C, H, block, W, block].
std::pair<View, View> as_blocks(const View& deep, const View& wide, int64_t block, ops::BlockOrder order) {
  const int64_t n = deep.shape[0];
  const int64_t c = wide.shape[1];
  const int64_t h = deep.shape[2];
  const int64_t w = deep.shape[3];
  return {order == ops::BlockOrder::blocks_first
              ? deep.reshaped({n, block, block, c, h, w})->transposed({0, 3, 4, 1, 5, 2})
              : deep.reshaped({n, c, block, block, h, w})->transposed({0, 1, 4, 2, 5, 3}),
          *wide.reshaped({n, c, h, block, w, block})};
}

}  // namespace

void copy_with_padding(Binder& binder, View from, const View& to, const Ints& before, const View& value) {
  View middle = to;
  for (const int64_t axis : to.order()) {
    const int64_t size = to.shape[axis];
    const int64_t begin = std::clamp<int64_t>(before[axis], 0, size);
    const int64_t end = std::clamp<int64_t>(before[axis] + from.shape[axis], begin, size);
    for (const View& margin : {middle.sliced(axis, 0, begin), middle.sliced(axis, end, size - end)})
      binder.copy(value.broadcast_to(margin.shape), margin);
    middle = middle.sliced(axis, begin, end - begin);
    from = from.sliced(axis, end > begin ? begin - before[axis] : 0, end - begin);
  }
  binder.copy(from, middle);
}

bool bind_movement(Binder& binder, const Step& step) {
  const Node& node = step.node();
  const Op& op = node.op;
  if (const auto* assertion = op.as<ops::Assertion>()) return bind_assertion(binder, node, *assertion);
  if (op.is<ops::Slice>()) return bind_slice(binder, node);
  if (const auto* pad = op.as<ops::Pad>()) return bind_pad(binder, node, *pad);

  if (ops::only_reshapes(op)) {
    bind_reshape(binder, node);
  } else if (const auto* transpose = op.as<ops::Transpose>()) {
    binder.relabel(node, 0, binder.view(node.inputs[0]).transposed(transpose->permutation));
  } else if (op.is<ops::Expand>()) {
    binder.relabel(node, 0, binder.view(node.inputs[0]).broadcast_to(binder.shape(step.result())));
  } else if (const auto* split = op.as<ops::Split>()) {
    bind_split(binder, node, *split);
  } else if (const auto* concat = op.as<ops::Concat>()) {
    bind_concat(binder, node, *concat);
  } else if (op.is<ops::Tile>()) {
    bind_tile(binder, node);
  } else if (const auto* spread = op.as<ops::DepthToSpace>()) {
    const View x = binder.view(node.inputs[0]);
    const auto [deep, wide] =
        as_blocks(x, binder.output(step.result(), x.order(), Packing::any), spread->block, spread->order);
    binder.copy(deep, wide);
  } else if (const auto* gather = op.as<ops::SpaceToDepth>()) {
    const auto [deep, wide] = as_blocks(binder.output(step.result(), channels_last(4), Packing::any),
                                        binder.view(node.inputs[0]), gather->block, gather->order);
    binder.copy(wide, deep);
  } else {
    return false;
  }
  return true;
}

}  // namespace brink
