// Operators that go along whole axes: reductions, softmax, normalisation, running sums and selection.
#include "base/numbers.h"
#include "devices/gpu/lower/recipe.h"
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

void emit_lines(Lowering& l, KernelVariant kernel, const LineViews& views, parameters::Lines arguments,
                bool may_share = true) {
  const size_t axis = views.axis;
  const int64_t team = may_share ? team_for(l.machine(), views.x, axis) : 1;
  kernel.defines += format(" TEAM={}", team);
  kernel.headers = {"lines.cl"};
  const View x = views.x.sliced(axis, 0, 1);
  const View y = views.y.sliced(axis, 0, 1);
  const View positions = views.positions.value_or(views.y).sliced(axis, 0, 1);
  arguments.length = static_cast<int>(views.x.shape[axis]);
  arguments.x_step = static_cast<int>(x.strides[axis]);
  arguments.y_step = static_cast<int>(y.strides[axis]);
  arguments.positions_step = static_cast<int>(positions.strides[axis]);
  for (const auto& [space, at] : walks_over({&x, &y, &positions}, 1)) {
    arguments.space = space;
    arguments.x = at[0];
    arguments.y = at[1];
    arguments.positions = at[2];
    WorkSizes sizes = work_for(l.machine(), space.items * team);
    if (views.positions) {
      l.launch(kernel, std::move(sizes), {x.address, y.address, positions.address}, arguments);
    } else {
      l.launch(kernel, std::move(sizes), {x.address, y.address}, arguments);
    }
  }
}

Objection reduce_objection(const Graph& graph, const Node& node) {
  return unless_constant_from(graph, node, 1, "axes");
}

void lower_reduce(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::Reduce>();
  const std::vector<bool> is_reduced = ops::Reduce::reduced_axes(l.graph().facts(group.node().inputs)).value();
  const View x = l.view(group.input(0));
  Ints axes = first_integers(x.rank());
  erase_if(axes, [&](int64_t axis) { return is_reduced[axis]; });
  Ints shape = permuted(x.shape, axes);
  // The reduced axes go last, in the order of memory, where they most likely join into one.
  for (const int64_t axis : x.order()) {
    if (is_reduced[axis]) axes.push_back(axis);
  }
  const View y = l.output(group.result(), op.keep_dims ? x.order() : row_major(shape.size()));
  shape.push_back(1);
  const View results = y.reshaped(shape).value();
  shape.back() = x.size() / y.size();
  const bool is_shifted = op.function == ops::Reduce::Function::log_sum_exp;
  emit_lines(l, {"reduce", is_shifted ? "SHIFTED=1" : "SHIFTED=0"},
             {shape.size() - 1, l.reshaped(x.transposed(axes), shape), results},
             {.function = static_cast<int>(op.function)});
}

void lower_softmax(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::Softmax>();
  const View x = l.view(group.input(0));
  emit_lines(l, {"softmax"}, {op.axis.in(x.rank()), x, l.output(group.result(), x.order())}, {.function = op.log});
}

Objection running_sum_objection(const Graph& graph, const Node& node) {
  return unless_constant_from(graph, node, 1, "axes");
}

void lower_running_sum(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::CumSum>();
  View x = l.view(group.input(0));
  View y = l.output(group.result(), x.order());
  const size_t axis = Axis(to_integers(*l.graph().constant(group.input(1))).at(0)).in(x.rank());
  if (op.reverse) {
    for (View* view : {&x, &y}) *view = view->sliced(axis, view->shape[axis] - 1, view->shape[axis], -1);
  }
  emit_lines(l, {"running_sum"}, {axis, x, y}, {.exclusive = op.exclusive}, false);
}

/// Normalises x, taken as `lines`, along their last axis. Then the result is that times `scale` plus `bias`.
void emit_normalization(Lowering& l, const Fused& group, const Ints& lines, float epsilon,
                        const std::function<View(ValueId)>& spread) {
  View x = l.view(group.input(0));
  Order order = x.order();
  if (!x.reshaped(lines) || !View::dense({}, x.type, x.shape, order).reshaped(lines)) {
    order = row_major(x.rank());
    x = l.view(group.input(0), order, Packing::dense);
  }
  const bool is_all = !group.input(1) && !group.input(2) && !group.activation;
  const View normal = is_all ? l.output(group.result(), order, Packing::dense) : l.temporary(x.type, x.shape, order);
  emit_lines(l, {.name = "normalize", .entry = "normalize_lines"},
             {lines.size() - 1, x.reshaped(lines).value(), normal.reshaped(lines).value()}, {.epsilon = epsilon});
  if (is_all) return;
  Epilogue epilogue{.activation = group.activation};
  if (group.input(2)) epilogue.addends.push_back(spread(group.input(2)));
  emit_map(l, group.input(1) ? +parameters::kMul : parameters::kFirstOperand, normal,
           group.input(1) ? spread(group.input(1)) : normal, epilogue, l.output(group.result(), order));
  l.label_step("normalize");
}

std::optional<size_t> normalization_room(const Graph&, const Node&) { return 0; }

void lower_layer_norm(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::LayerNorm>();
  const Ints shape = l.shape(group.input(0));
  Ints lines(shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(op.first_axis.in(shape.size())));
  lines.push_back(product(shape) / product(lines));
  emit_normalization(l, group, lines, op.epsilon, [&](ValueId value) { return l.view(value).broadcast_to(shape); });
}

void lower_group_norm(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::GroupNorm>();
  const Ints shape = l.shape(group.input(0));
  Ints channels(shape.size(), 1);
  channels[1] = shape[1];
  emit_normalization(l, group, {shape[0], op.groups, product(shape) / shape[0] / op.groups}, op.epsilon,
                     [&](ValueId value) { return l.view(value).reshaped(channels).value().broadcast_to(shape); });
}

void lower_response_norm(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::LocalResponseNorm>();
  const Ints shape = l.shape(group.input(0));
  const Ints flat{shape[0], shape[1], product(shape) / shape[0] / shape[1]};
  const Order order = channels_last(shape.size());
  const View x = l.reshaped(l.view(group.input(0)), flat);
  const View y = l.output(group.result(), order, Packing::dense).reshaped(flat).value();
  const auto [space, at] = walk_of(loops_over({&x, &y}, channels_last(3)), {&x, &y}, 1);
  l.launch({"response_norm"}, work_for(l.machine(), space.items), {x.address, y.address},
           parameters::ResponseNorm{space, at[0], at[1], static_cast<int>(std::min<int64_t>(op.size, INT32_MAX)),
                                    op.alpha, op.beta, op.bias});
}

void emit_selection(Lowering& l, const LineViews& views, bool largest, bool last, bool passes_nan) {
  emit_lines(l, {.name = "select", .entry = "select_best"}, views,
             {.count = static_cast<int>(views.y.shape[views.axis]),
              .largest = largest,
              .last = last,
              .passes_nan = passes_nan});
}

Objection arg_reduce_objection(const Graph& graph, const Node& node) {
  const ElementType type = graph.element(node.inputs[0]);
  if (is_real(type) || size_of(type) == 1) return std::nullopt;
  return format("the GPU has no kernel for it on {}", type);
}

void lower_arg_reduce(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::ArgReduce>();
  View x = l.view(group.input(0));
  if (x.type != l.real()) x = l.reordered(x, x.order(), l.real());
  const size_t axis = op.axis.in(x.rank());
  Ints shape = x.shape;
  shape[axis] = 1;
  const View positions = l.output(group.result(), row_major(l.shape(group.result()).size())).reshaped(shape).value();
  emit_selection(l, {axis, x, l.temporary(x.type, shape, x.order()), positions}, op.largest, op.last, true);
}

Objection top_k_objection(const Graph& graph, const Node& node) {
  // Each of the k takes a pass over the line, so a long list is better sorted by the CPU.
  constexpr int64_t kMostComparisons = int64_t{1} << 24;
  const size_t axis = node.op.as<ops::TopK>()->axis.in(graph.shape(node.inputs[0]).rank());
  const int64_t length = graph.shape(node.inputs[0]).sizes()[axis];
  const int64_t count = graph.shape(node.outputs[0]).sizes()[axis];
  if (count * length <= kMostComparisons) return std::nullopt;
  return format("the GPU does not select as many as {} of {}", count, length);
}

void lower_top_k(Lowering& l, const Fused& group) {
  const auto& op = group.op<ops::TopK>();
  const View x = l.view(group.input(0));
  const ValueIds& outputs = group.node().outputs;
  emit_selection(l, {op.axis.in(x.rank()), x, l.output(outputs[0], x.order()), l.output(outputs[1], x.order())},
                 op.largest, false, false);
}

}  // namespace

Recipes line_recipes() {
  using enum Recipe::Types;
  return {
      {is<ops::Reduce>, reals, lower_reduce, reduce_objection},
      {is<ops::Softmax>, reals, lower_softmax},
      {is<ops::CumSum>, reals, lower_running_sum, running_sum_objection},
      {is<ops::LayerNorm>, reals, lower_layer_norm, nullptr, normalization_room},
      {is<ops::GroupNorm>, reals, lower_group_norm, nullptr, normalization_room},
      {is<ops::LocalResponseNorm>, reals, lower_response_norm},
      {is<ops::ArgReduce>, any, lower_arg_reduce, arg_reduce_objection},
      {is<ops::TopK>, reals, lower_top_k, top_k_objection},
  };
}

}  // namespace brink::gpu
