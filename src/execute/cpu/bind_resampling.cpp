// Pooling and resizing.
#include "execute/cpu/convolution.h"
#include "execute/cpu/products.h"
#include "execute/cpu/resize_pass.h"
#include "ops/layers/pool.h"
#include "ops/vision/resize.h"

namespace brink::cpu {
namespace {

void emit_pool(CpuBinder& binder, const View& x, const View& y, const ops::Window& window,
               kernels::Pooling::Kind kind) {
  const kernels::Pooling problem{.kind = kind, .window = window_2d(window, x, y), .channels = x.shape[1]};
  const auto run = [=, from = Image::of(x), to = Image::of(y), isa = binder.isa()](const Frame& frame, int64_t image,
                                                                                   Range lines, int) {
    kernels::Pooling call = problem;
    call.input = from.rows<const float>(frame, image);
    call.output = to.rows(frame, image);
    kernels::pool(isa, call, lines);
  };
  binder.emit_lines(binder.tuned("pool"), {x, y, problem.window.y, 1, run}, {}, x.size() / 2);
}

/// Some of a window's axes.
ops::Window part_of(ops::Window window, int64_t first, int64_t count) {
  for (Ints* list : {&window.kernel, &window.strides, &window.dilations, &window.pads_before, &window.pads_after}) {
    *list = Ints(list->begin() + first, list->begin() + first + count);
  }
  return window;
}

/// A box is pooled as each of its planes, and then along its depth. The views are dense and channels-last.
void emit_pool_3d(CpuBinder& binder, const View& x, const View& y, const ops::Window& window,
                  kernels::Pooling::Kind kind) {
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
  const View between = binder.temporary(x.type, shape, channels_last(5));
  emit_pool(binder, planes(x), planes(between), part_of(window, 1, 2), kind);
  emit_pool(binder, columns(between), columns(y), part_of(window, 0, 1), kind);
}

bool bind_pool(CpuBinder& binder, const Node& node, const ops::Window& window, kernels::Pooling::Kind kind) {
  if (window.rank() > 3 || node.outputs.size() > 1) return false;
  const Order order = channels_last(window.rank() + 2);
  const Packing packing = window.rank() == 3 ? Packing::dense : Packing::rows;
  const View x = binder.view(node.inputs[0], order, packing);
  const View y = binder.output(node.outputs[0], order, packing);
  (window.rank() == 3 ? emit_pool_3d : emit_pool)(binder, x, y, window.with_given_pads(x.shape).value(), kind);
  return true;
}

void emit_pass(CpuBinder& binder, const View& x, const View& y, const Order& order, ResizePass pass) {
  const int64_t inner = View::dense({}, x.type, x.shape, order).strides[pass.axis];
  const int64_t rows = y.size() / inner;
  const int64_t parts = std::min(rows, binder.tasks_for(y.size() / 2));
  const int64_t input_rows = x.shape[pass.axis];
  binder.emit(binder.tuned("resize"), {x.address, y.address},
              [=, pass = std::move(pass), from = x.address, to = y.address, isa = binder.isa()](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  kernels::blend(isa, {frame.at(from), frame.at(to), input_rows, inner, pass.starts, pass.taps.data()},
                                 Range{0, rows}.part(part, parts));
                });
              });
}

bool bind_resize(CpuBinder& binder, const Node& node, const ops::Resize& op) {
  const Inputs facts = binder.inputs(node);
  View x = binder.view(node.inputs[0]);
  const Order order = x.order();
  // The inner axes go first, while there are the fewest of their short rows.
  SmallVector<ResizePass, 2> passes;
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
    binder.copy(repeated, *binder.output(node.outputs[0], order, Packing::any).reshaped(repeated.shape));
    return true;
  }
  if (x.type != ElementType::f32) return false;
  x = binder.view(node.inputs[0], order, Packing::dense);
  for (ResizePass& pass : passes) {
    Ints shape = x.shape;
    shape[pass.axis] = pass.size();
    const View y = &pass == &passes.back() ? binder.output(node.outputs[0], order, Packing::dense)
                                           : binder.temporary(x.type, shape, order);
    emit_pass(binder, x, y, order, std::move(pass));
    x = y;
  }
  return true;
}

}  // namespace

bool bind_resampling(CpuBinder& binder, const Step& step) {
  using Kind = kernels::Pooling::Kind;
  const Node& node = step.node();
  if (const auto* resize = node.op.as<ops::Resize>()) return bind_resize(binder, node, *resize);
  if (!has_float_work(binder, node)) return false;
  if (const auto* pool = node.op.as<ops::MaxPool>()) return bind_pool(binder, node, pool->window, Kind::max);
  const auto* pool = node.op.as<ops::AveragePool>();
  return pool != nullptr &&
         bind_pool(binder, node, pool->window, pool->count_padding ? Kind::average_with_padding : Kind::average);
}

}  // namespace brink::cpu
