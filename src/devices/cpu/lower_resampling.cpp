// Pooling and resizing.
#include "devices/cpu/convolution.h"
#include "devices/cpu/products.h"
#include "devices/cpu/resize_pass.h"
#include "ops/layers/pool.h"
#include "ops/vision/resize.h"

namespace brink::cpu {
namespace {

void emit_pool(Lowering& l, const View& x, const View& y, const ops::Window& window, kernels::Pooling::Kind kind) {
  const kernels::Pooling problem{.kind = kind, .window = window_2d(window, x, y), .channels = x.shape[1]};
  const auto run = [=, from = Image::of(x), to = Image::of(y), isa = l.isa()](const Frame& frame, int64_t image,
                                                                              Range lines, int) {
    kernels::Pooling call = problem;
    call.input = from.rows<const float>(frame, image);
    call.output = to.rows(frame, image);
    kernels::pool(isa, call, lines);
  };
  l.emit_lines(l.tuned("pool"), {x, y, problem.window.y, 1, run}, {}, x.size() / 2);
}

/// Some of a window's axes.
ops::Window part_of(ops::Window window, int64_t first, int64_t count) {
  for (Ints* list : {&window.kernel, &window.strides, &window.dilations, &window.pads_before, &window.pads_after}) {
    *list = Ints(list->begin() + first, list->begin() + first + count);
  }
  return window;
}

/// A box is pooled as each of its planes, and then along its depth. The views are dense and channels-last.
void emit_pool_3d(Lowering& l, const View& x, const View& y, const ops::Window& window, kernels::Pooling::Kind kind) {
  const auto planes = [](const View& v) {
    return View::dense(v.address, v.type, {v.shape[0] * v.shape[2], v.shape[1], v.shape[3], v.shape[4]},
                       channels_last(4));
  };
  const auto columns = [](const View& v) {
    return View::dense(v.address, v.type, {v.shape[0], v.shape[1] * v.shape[3] * v.shape[4], v.shape[2]},
                       channels_last(3));
  };
  Ints shape = y.shape;
  shape[2] = x.shape[2];
  const View between = l.temporary(x.type, shape, channels_last(5));
  emit_pool(l, planes(x), planes(between), part_of(window, 1, 2), kind);
  emit_pool(l, columns(between), columns(y), part_of(window, 0, 1), kind);
}

bool lower_pool(Lowering& l, const Node& node, const ops::Window& window, kernels::Pooling::Kind kind) {
  if (window.rank() > 3 || node.outputs.size() > 1) return false;
  const Order order = channels_last(window.rank() + 2);
  const Packing packing = window.rank() == 3 ? Packing::dense : Packing::rows;
  const View x = l.view(node.inputs[0], order, packing);
  const View y = l.output(node.outputs[0], order, packing);
  (window.rank() == 3 ? emit_pool_3d : emit_pool)(l, x, y, window.with_given_pads(x.shape).value(), kind);
  return true;
}

void emit_pass(Lowering& l, const View& x, const View& y, const Order& order, ResizePass pass) {
  const int64_t inner = View::dense({}, x.type, x.shape, order).strides[pass.axis];
  const int64_t rows = y.size() / inner;
  const int64_t parts = std::min(rows, l.tasks_for(y.size() / 2));
  const int64_t input_rows = x.shape[pass.axis];
  l.emit(l.tuned("resize"), {x.address, y.address},
         [=, pass = std::move(pass), from = x.address, to = y.address, isa = l.isa()](const Frame& frame) {
           frame.pool.run(parts, [&](int64_t part, int) {
             kernels::blend(isa, {frame.at(from), frame.at(to), input_rows, inner, pass.starts, pass.taps.data()},
                            Range{0, rows}.part(part, parts));
           });
         });
}

bool lower_resize(Lowering& l, const Node& node, const ops::Resize& op) {
  const Inputs facts = l.graph().facts(node.inputs);
  View x = l.view(node.inputs[0]);
  const Order order = x.order();
  // The inner axes go first, while there are the fewest of their short rows.
  std::vector<ResizePass> passes;
  Ints repeats(x.rank(), 1);
  bool only_repeats = true;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    auto pass = ResizePass::along(op, facts, *axis);
    if (!pass) return false;
    const auto count = pass->repeats(x.shape[*axis]);
    only_repeats = only_repeats && count;
    repeats[*axis] = count.value_or(0);
    if (count != 1) passes.push_back(std::move(*pass));
  }

  if (only_repeats) {
    View repeated{x.address, x.type};
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      repeated.shape.insert(repeated.shape.end(), {x.shape[axis], repeats[axis]});
      repeated.strides.insert(repeated.strides.end(), {x.strides[axis], 0});
    }
    l.copy(repeated, *l.output(node.outputs[0], order, Packing::any).reshaped(repeated.shape));
    return true;
  }
  if (x.type != ElementType::f32) return false;
  x = l.view(node.inputs[0], order, Packing::dense);
  for (ResizePass& pass : passes) {
    Ints shape = x.shape;
    shape[pass.axis] = pass.size();
    const View y =
        &pass == &passes.back() ? l.output(node.outputs[0], order, Packing::dense) : l.temporary(x.type, shape, order);
    emit_pass(l, x, y, order, std::move(pass));
    x = y;
  }
  return true;
}

}  // namespace

bool lower_resampling(Lowering& l, const Fused& group) {
  using Kind = kernels::Pooling::Kind;
  const Node& node = *group.node;
  if (const auto* resize = node.op.as<ops::Resize>()) return lower_resize(l, node, *resize);
  if (!has_float_work(l.graph(), node)) return false;
  if (const auto* pool = node.op.as<ops::MaxPool>()) return lower_pool(l, node, pool->window, Kind::max);
  const auto* pool = node.op.as<ops::AveragePool>();
  return pool != nullptr &&
         lower_pool(l, node, pool->window, pool->count_padding ? Kind::average_with_padding : Kind::average);
}

}  // namespace brink::cpu
