// Integer operators that combine pixels: pooling, means and resizing.
#include "execute/cpu/convolution.h"
#include "execute/cpu/integer/scales.h"
#include "execute/cpu/resize_pass.h"
#include "kernels/integer/resample.h"
#include "ops/layers/pool.h"
#include "ops/reduction/reduce.h"

namespace brink::cpu {
namespace {

using PoolKind = kernels::Pooling::Kind;

/// An input and an output that are [N, C, spatial...] with their channels contiguous.
struct Pictures {
  View x;
  View y;
  kernels::Levels levels;
  kernels::Rounding rounding;

  /// Calls kernel(frame, images, lines, thread) for pieces of the output, whose lines read those that `down` says.
  template <class Kernel>
  void emit(CpuBinder& binder, const Label& name, const kernels::Window2d::Axis& down, const Kernel& kernel,
            Address scratch = {}) const {
    const auto run = [=, from = Image::bytes_of(x), to = Image::bytes_of(y), levels = levels, rounding = rounding,
                      channels = x.shape[1]](const Frame& frame, int64_t image, Range lines, int thread) {
      kernel(frame,
             {from.rows<const std::byte>(frame, image), levels, to.rows<std::byte>(frame, image), rounding, channels},
             lines, thread);
    };
    binder.emit_lines(binder.tuned(name), {x, y, down, 1, run}, {scratch}, (x.size() + y.size()) / 4);
  }
};

/// Bare integers keep their levels.
Pictures with_scales(const Node& node, View x, View y) {
  const ElementType type = x.type;
  const auto* op = node.op.as<ops::Quantized>();
  return {std::move(x), std::move(y),
          op != nullptr ? levels_of(*op->input(0), type, output_scale(*op)) : kernels::Levels{type},
          op != nullptr ? rounding_of(*op) : rounding_of(type)};
}

Pictures pictures_of(CpuBinder& binder, const Node& node) {
  const Order order = channels_last(binder.rank(node.inputs[0]));
  View x = binder.view(node.inputs[0], order, Packing::rows);
  return with_scales(node, std::move(x), binder.output(node.outputs[0], order, Packing::rows));
}

void emit_integer_pool(CpuBinder& binder, const Pictures& pictures, const ops::Window& given, PoolKind kind) {
  const kernels::Window2d window = window_2d(given.with_given_pads(pictures.x.shape).value(), pictures.x, pictures.y);
  pictures.emit(binder, "integer_pool", window.y,
                [=, isa = binder.isa()](const Frame&, const kernels::IntegerImages& images, Range lines, int) {
                  kernels::integer_pool(isa, images, kind, window, lines);
                });
}

/// As one window over the reduced axes, whose channels are all the others.
void emit_integer_mean(CpuBinder& binder, const Node& node, const ops::Reduce& op) {
  const AxisFlags reduced = *ops::Reduce::reduced_axes(binder.inputs(node));
  Order order = binder.view(node.inputs[0]).order();
  const auto kept = move_to_front(order, [&](int64_t axis) { return reduced[axis]; });
  Order result_order = op.keep_dims ? order : Order(kept, order.end());
  for (int64_t& axis : result_order)
    axis -= op.keep_dims ? 0 : std::count(reduced.begin(), reduced.begin() + axis, true);
  const View x = binder.view(node.inputs[0], order, Packing::dense);
  const View y = binder.output(node.outputs[0], result_order, Packing::dense);
  const int64_t terms = x.size() / y.size();
  Pictures pictures = with_scales(node, View::dense(x.address, x.type, {1, y.size(), terms}, channels_last(3)),
                                  View::dense(y.address, y.type, {1, y.size(), 1}, channels_last(3)));
  if (op.function == ops::Reduce::Function::sum) pictures.levels.scale *= static_cast<float>(terms);
  emit_integer_pool(binder, pictures, ops::Window::of({terms}), PoolKind::average);
}

void emit_integer_resize(CpuBinder& binder, const Node& node, const ops::Resize& op) {
  const Pictures pictures = pictures_of(binder, node);
  const size_t rank = pictures.x.rank();
  const Inputs facts = binder.inputs(node);
  const ResizePass down = rank == 4 ? *ResizePass::along(op, facts, 2) : ResizePass{0, {0, 1}, {{0, 1}}};
  const ResizePass across = *ResizePass::along(op, facts, rank - 1);
  const int64_t width = pictures.x.shape.back();
  const int64_t line_floats = width * pictures.x.shape[1] + kernels::lanes(binder.isa());
  const Address scratch = binder.scratch(line_floats * binder.threads()).address;
  const auto kernel = [=, isa = binder.isa()](const Frame& frame, const kernels::IntegerImages& images, Range lines,
                                              int thread) {
    kernels::integer_resize(isa, images, width, {down.starts, down.taps.data()}, {across.starts, across.taps.data()},
                            lines, frame.at(scratch) + thread * line_floats);
  };
  // Any line may read any other.
  const int64_t height = rank == 4 ? pictures.x.shape[2] : 1;
  pictures.emit(binder, "integer_resize", {.input = height, .output = down.size(), .kernel = height, .stride = 0},
                kernel, scratch);
}

/// Whether a kernel takes this operator on bare integers.
bool selects_levels(FactTable facts, const Node& node) {
  if (node.inputs.empty() || !node.inputs[0] || !kernels::is_levels(facts.element(node.inputs[0])) ||
      facts.is_empty(node.inputs[0])) {
    return false;
  }
  if (const auto* pool = node.op.as<ops::MaxPool>()) return pool->window.rank() <= 2 && node.outputs.size() == 1;
  const auto* resize = node.op.as<ops::Resize>();
  return resize != nullptr && resize->mode == ops::Resize::Mode::nearest && resizes_picture(facts, node, node.op);
}

}  // namespace

bool bind_integer_resampling(CpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  if (!has_integer_kernel(binder, node) && !selects_levels(binder, node)) return false;
  const Op& op = ops::unwrapped(node.op);
  if (const auto* largest = op.as<ops::MaxPool>()) {
    emit_integer_pool(binder, pictures_of(binder, node), largest->window, PoolKind::max);
  } else if (const auto* average = op.as<ops::AveragePool>()) {
    emit_integer_pool(binder, pictures_of(binder, node), average->window,
                      average->count_padding ? PoolKind::average_with_padding : PoolKind::average);
  } else if (const auto* reduce = op.as<ops::Reduce>()) {
    emit_integer_mean(binder, node, *reduce);
  } else if (const auto* resize = op.as<ops::Resize>()) {
    emit_integer_resize(binder, node, *resize);
  } else {
    return false;
  }
  return true;
}

}  // namespace brink::cpu
