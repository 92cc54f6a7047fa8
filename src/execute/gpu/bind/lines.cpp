// Operators that go along whole axes: reductions, softmax, normalisation, running sums and selection.
#include "base/numbers.h"
#include "execute/gpu/bind/bind.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/normalization.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"

namespace brink::gpu {
namespace {

static_assert(parameters::kLogSumExp == static_cast<int>(ops::Reduce::Function::log_sum_exp));

/// Views of one shape, except along `axis`.
struct LineViews {
  size_t axis;
  View x;
  View y;
  std::optional<View> positions = {};
};

/// A group shares a line if neighbouring work-items then read neighbouring elements, or if the lines alone are too few
/// to fill the device.
int64_t team_for(const Machine& machine, const View& x, size_t axis) {
  constexpr int64_t kShortestShared = 64;
  constexpr int64_t kLeastTeam = 16;
  if (machine.is_wide || machine.group < kLeastTeam || x.shape[axis] < kShortestShared) return 1;
  const bool are_few = x.size() / x.shape[axis] < machine.hardware().compute_units * machine.group;
  return x.strides[axis] == 1 || are_few ? machine.group : 1;
}

void launch_lines(GpuBinder& binder, KernelVariant kernel, const LineViews& views, parameters::Lines arguments,
                  bool may_share = true) {
  const size_t axis = views.axis;
  const int64_t team = may_share ? team_for(binder.machine(), views.x, axis) : 1;
  kernel.defines += format(" TEAM={}", team);
  kernel.headers = {"lines.cl"};
  const View x = views.x.sliced(axis, 0, 1);
  const View y = views.y.sliced(axis, 0, 1);
  const View positions = views.positions.value_or(views.y).sliced(axis, 0, 1);
  arguments.length = static_cast<int>(views.x.shape[axis]);
  arguments.x_step = static_cast<int>(x.strides[axis]);
  arguments.y_step = static_cast<int>(y.strides[axis]);
  arguments.positions_step = static_cast<int>(positions.strides[axis]);
  for (const auto& [space, at] : ranges_over({&x, &y, &positions}, 1)) {
    arguments.space = space;
    arguments.x = at[0];
    arguments.y = at[1];
    arguments.positions = at[2];
    WorkSizes sizes = work_for(binder.machine(), space.items * team);
    if (views.positions) {
      binder.launch(kernel, std::move(sizes), {x.address, y.address, positions.address}, arguments);
    } else {
      binder.launch(kernel, std::move(sizes), {x.address, y.address}, arguments);
    }
  }
}

void bind_reduce(GpuBinder& binder, const Step& step, const ops::Reduce& op) {
  const AxisFlags is_reduced = ops::Reduce::reduced_axes(binder.inputs(step.node())).value();
  const View x = binder.view(step.input(0));
  Ints axes = first_integers(x.rank());
  erase_if(axes, [&](int64_t axis) { return is_reduced[axis]; });
  Ints shape = permuted(x.shape, axes);
  // The reduced axes go last, in the order of memory, where they most likely join into one.
  for (const int64_t axis : x.order()) {
    if (is_reduced[axis]) axes.push_back(axis);
  }
  const View y = binder.output(step.result(), op.keep_dims ? x.order() : row_major(shape.size()));
  shape.push_back(1);
  const View results = y.reshaped(shape).value();
  shape.back() = x.size() / y.size();
  const bool is_shifted = op.function == ops::Reduce::Function::log_sum_exp;
  launch_lines(binder, {"reduce", is_shifted ? "SHIFTED=1" : "SHIFTED=0"},
               {shape.size() - 1, binder.reshaped(x.transposed(axes), shape), results},
               {.function = static_cast<int>(op.function)});
}

void bind_softmax(GpuBinder& binder, const Step& step, const ops::Softmax& op) {
  const View x = binder.view(step.input(0));
  launch_lines(binder, {"softmax"}, {op.axis.in(x.rank()), x, binder.output(step.result(), x.order())},
               {.function = op.log});
}

void bind_running_sum(GpuBinder& binder, const Step& step, const ops::CumSum& op) {
  View x = binder.view(step.input(0));
  View y = binder.output(step.result(), x.order());
  const size_t axis = Axis(to_integers(*binder.constant(step.input(1))).at(0)).in(x.rank());
  if (op.reverse) {
    for (View* view : {&x, &y}) *view = view->sliced(axis, view->shape[axis] - 1, view->shape[axis], -1);
  }
  launch_lines(binder, {"running_sum"}, {axis, x, y}, {.exclusive = op.exclusive}, false);
}

/// Normalises x, taken as `lines`, along their last axis. Then the result is that times `scale` plus `bias`.
void launch_normalization(GpuBinder& binder, const Step& step, const Ints& lines, float epsilon,
                          const std::function<View(ValueId)>& spread) {
  View x = binder.view(step.input(0));
  Order order = x.order();
  if (!x.reshaped(lines) || !View::dense({}, x.type, x.shape, order).reshaped(lines)) {
    order = row_major(x.rank());
    x = binder.view(step.input(0), order, Packing::dense);
  }
  const bool is_all = !step.input(1) && !step.input(2) && !activation_of(step);
  const View normal =
      is_all ? binder.output(step.result(), order, Packing::dense) : binder.temporary(x.type, x.shape, order);
  launch_lines(binder, {.name = "normalize", .entry = "normalize_lines"},
               {lines.size() - 1, x.reshaped(lines).value(), normal.reshaped(lines).value()}, {.epsilon = epsilon});
  if (is_all) return;
  Epilogue epilogue{.activation = activation_of(step)};
  if (step.input(2)) epilogue.addends.push_back(spread(step.input(2)));
  launch_map(binder, step.input(1) ? +parameters::kMul : parameters::kFirstOperand, normal,
             step.input(1) ? spread(step.input(1)) : normal, epilogue, binder.output(step.result(), order));
  binder.name_kernel("normalize");
}

void bind_layer_norm(GpuBinder& binder, const Step& step, const ops::LayerNorm& op) {
  const Ints shape = binder.shape(step.input(0));
  Ints lines(shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(op.first_axis.in(shape.size())));
  lines.push_back(product(shape) / product(lines));
  launch_normalization(binder, step, lines, op.epsilon,
                       [&](ValueId value) { return binder.view(value).broadcast_to(shape); });
}

void bind_group_norm(GpuBinder& binder, const Step& step, const ops::GroupNorm& op) {
  const Ints shape = binder.shape(step.input(0));
  Ints channels(shape.size(), 1);
  channels[1] = shape[1];
  launch_normalization(
      binder, step, {shape[0], op.groups, product(shape) / shape[0] / op.groups}, op.epsilon,
      [&](ValueId value) { return binder.view(value).reshaped(channels).value().broadcast_to(shape); });
}

void bind_response_norm(GpuBinder& binder, const Step& step, const ops::LocalResponseNorm& op) {
  const Ints shape = binder.shape(step.input(0));
  const Ints flat{shape[0], shape[1], product(shape) / shape[0] / shape[1]};
  const Order order = channels_last(shape.size());
  const View x = binder.reshaped(binder.view(step.input(0)), flat);
  const View y = binder.output(step.result(), order, Packing::dense).reshaped(flat).value();
  const auto [space, at] = range_of(loops_over({&x, &y}, channels_last(3)), {&x, &y}, 1);
  binder.launch({"response_norm"}, work_for(binder.machine(), space.items), {x.address, y.address},
                parameters::ResponseNorm{space, at[0], at[1], static_cast<int>(std::min<int64_t>(op.size, INT32_MAX)),
                                         op.alpha, op.beta, op.bias});
}

void launch_selection(GpuBinder& binder, const LineViews& views, bool largest, bool last, bool passes_nan) {
  launch_lines(binder, {.name = "select", .entry = "select_best"}, views,
               {.count = static_cast<int>(views.y.shape[views.axis]),
                .largest = largest,
                .last = last,
                .passes_nan = passes_nan});
}

void bind_arg_reduce(GpuBinder& binder, const Step& step, const ops::ArgReduce& op) {
  View x = binder.view(step.input(0));
  if (x.type != binder.real()) x = binder.reordered(x, x.order(), binder.real());
  const size_t axis = op.axis.in(x.rank());
  Ints shape = x.shape;
  shape[axis] = 1;
  const View positions =
      binder.output(step.result(), row_major(binder.shape(step.result()).size())).reshaped(shape).value();
  launch_selection(binder, {axis, x, binder.temporary(x.type, shape, x.order()), positions}, op.largest, op.last, true);
}

bool bind_top_k(GpuBinder& binder, const Step& step, const ops::TopK& op) {
  const size_t axis = op.axis.in(binder.rank(step.input(0)));
  if (binder.shape(step.input(0))[axis] * binder.shape(step.result())[axis] > kMostComparisons) return false;
  const View x = binder.view(step.input(0));
  const ValueIds& outputs = step.node().outputs;
  launch_selection(binder, {axis, x, binder.output(outputs[0], x.order()), binder.output(outputs[1], x.order())},
                   op.largest, false, false);
  return true;
}

}  // namespace

bool bind_lines(GpuBinder& binder, const Step& step) {
  return bind_as(binder, step, bind_reduce) || bind_as(binder, step, bind_softmax) ||
         bind_as(binder, step, bind_running_sum) || bind_as(binder, step, bind_layer_norm) ||
         bind_as(binder, step, bind_group_norm) || bind_as(binder, step, bind_response_norm) ||
         bind_as(binder, step, bind_arg_reduce) || bind_as(binder, step, bind_top_k);
}

}  // namespace brink::gpu
