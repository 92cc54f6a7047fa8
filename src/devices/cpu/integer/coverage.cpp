#include "devices/cpu/integer/coverage.h"

#include "devices/cpu/integer/scales.h"
#include "devices/cpu/lower.h"
#include "devices/cpu/resize_pass.h"
#include "graph/operators/quantization.h"
#include "graph/rewrite.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/reduce.h"
#include "transform/integer/integer.h"

namespace brink::cpu {
namespace {

/// A node that is an ops::Quantized.
struct Wrapped {
  const Graph& graph;
  const Node& node;
  const ops::Quantized& op;

  ElementType type(size_t input) const { return graph.element(node.inputs[input]); }
  Ints shape(size_t input) const { return graph.shape(node.inputs[input]).sizes(); }
  bool has_levels(size_t input) const {
    return op.input(input) != nullptr && kernels::is_levels(type(input)) && product(shape(input)) > 0;
  }
  bool is_activation(size_t input) const { return has_levels(input) && op.input(input)->scales.size() == 1; }
  bool can_sum(int64_t terms) const { return terms <= INT32_MAX / widest_difference(type(0)); }
};

bool has_product_kernel(const Wrapped& w) {
  if (!w.has_levels(1) || w.shape(1).size() < 2) return false;
  const Ints weights = w.shape(1);
  const auto* matmul = w.op.op.as<ops::MatMul>();
  const auto* transposed = w.op.op.as<ops::ConvTranspose>();
  // With one input in each group, a transposed convolution's first axis may count its outputs too.
  const bool first_axis_is_outputs =
      transposed == nullptr || (transposed->groups == weights[0] && weights[1] == 1 && w.op.input(1)->axis == 0);
  const size_t column_axis = matmul != nullptr       ? weights.size() - (matmul->transpose_b ? 2 : 1)
                             : first_axis_is_outputs ? 0
                                                     : 1;
  if (w.op.input(1)->scales.size() > 1 && w.op.input(1)->axis != column_axis) return false;

  const bool has_bias = w.node.inputs.size() > 2 && w.node.inputs[2];
  if (has_bias && matmul != nullptr && product(w.shape(2)) != 1 &&
      (product(w.shape(2)) != weights[column_axis] || w.shape(2).back() != weights[column_axis])) {
    return false;
  }
  if (w.op.to != ElementType::i32) return true;
  const auto is_plain = [](const Quantization& quantization) {
    return std::all_of(quantization.scales.begin(), quantization.scales.end(), [](float scale) { return scale == 1; });
  };
  return !has_bias && kernels::is_byte(w.type(0)) && kernels::is_byte(w.type(1)) && is_plain(*w.op.input(0)) &&
         is_plain(*w.op.input(1)) && is_plain(*w.op.output) && w.op.output->zero_points[0] == 0 &&
         w.op.range() == std::pair<double, double>(INT32_MIN, INT32_MAX);
}

bool is_product(const Op& op) { return op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || op.is<ops::MatMul>(); }

ValueIds split_concat(Patch& patch) {
  const auto* op = patch.node().op.as<ops::Quantized>();
  if (op == nullptr || !op->op.is<ops::Concat>() || !op->output) return {};
  const bool clamps = op->range() != std::pair(ops::lowest_level(op->to), ops::highest_level(op->to));
  ValueIds parts = patch.node().inputs;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (op->input(i) == nullptr) return {};
    if (!clamps && patch.element(parts[i]) == op->to && ops::same_quantization(op->inputs[i], op->output)) continue;
    ops::Quantized change = op->around(ops::Identity{});
    change.inputs = {op->inputs[i]};
    parts[i] = ops::emit_quantized(patch, change, {parts[i]});
  }
  return {patch.emit(op->op, parts)};
}

}  // namespace

bool resizes_picture(const Graph& graph, const Node& node, const Op& resize) {
  const Ints shape = graph.shape(node.inputs[0]).sizes();
  if (!resize.is<ops::Resize>() || (shape.size() != 3 && shape.size() != 4)) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto pass = ResizePass::along(*resize.as<ops::Resize>(), graph.facts(node.inputs), axis);
    if (!pass || (axis < 2 && pass->repeats(shape[axis]) != 1)) return false;
  }
  return true;
}

bool has_integer_kernel(const Graph& graph, const Node& node) {
  const auto* op = node.op.as<ops::Quantized>();
  if (op == nullptr || op->arithmetic != ops::Quantized::Arithmetic::real) return false;
  const Wrapped w{graph, node, *op};
  const bool can_write = kernels::is_levels(op->to) || op->to == ElementType::f32;
  if (!w.is_activation(0)) return false;
  if (is_product(op->op)) return (can_write || op->to == ElementType::i32) && has_product_kernel(w);
  if (!can_write) return false;

  if (const auto arithmetic = arithmetic_of(op->op))
    return arithmetic != kernels::Arithmetic::div && w.is_activation(1);
  if (const auto* pool = op->op.as<ops::AveragePool>()) {
    return pool->window.rank() <= 2 && w.can_sum(product(pool->window.kernel));
  }
  if (const auto* reduce = op->op.as<ops::Reduce>()) {
    using enum ops::Reduce::Function;
    const int64_t results = std::max<int64_t>(1, product(graph.shape(node.outputs[0]).sizes()));
    return (reduce->function == sum || reduce->function == mean) &&
           ops::Reduce::reduced_axes(graph.facts(node.inputs)) && w.can_sum(product(w.shape(0)) / results);
  }
  return op->op.is<ops::Identity>() || resizes_picture(graph, node, op->op);
}

bool is_integer_product(const Graph& graph, const Node& node) {
  return is_product(ops::unwrapped(node.op)) && has_integer_kernel(graph, node);
}

Graph for_integer_kernels(Graph graph) {
  const auto lacks_kernel = [](const Graph& g, const Node& node) {
    return node.op.is<ops::Quantized>() && !has_integer_kernel(g, node);
  };
  const auto is_covered = [&] {
    return std::none_of(graph.nodes().begin(), graph.nodes().end(),
                        [&](const Node& node) { return lacks_kernel(graph, node); });
  };
  const Rule rules[] = {split_concat};
  if (!is_covered()) graph = rewrite(std::move(graph), rules, {.most_rounds = 1});
  return is_covered() ? std::move(graph) : expand_quantized_where(std::move(graph), lacks_kernel);
}

}  // namespace brink::cpu
