#include "devices/cpu/integer_forms.h"

#include <algorithm>

#include "execute/cpu/integer/coverage.h"
#include "graph/operators/quantization.h"
#include "graph/rewrite.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "transform/integer/integer.h"

namespace brink::cpu {
namespace {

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
