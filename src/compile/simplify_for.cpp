#include "compile/simplify_for.h"

#include <algorithm>

#include "compile/sites.h"
#include "graph/copier.h"
#include "graph/operators/control_flow.h"
#include "transform/simplify/simplify.h"

namespace brink {
namespace {

/// Gives its input. No rule knows it, so none reaches across it.
struct Fence {
  static constexpr std::string_view kName = "Fence";
  static constexpr bool kTakesUnranked = true;
  /// Equal nodes on different targets are not to be merged either.
  size_t target = 0;

  Shapes shapes(const Inputs& in) const { return {in.shape(0)}; }
  void evaluate(const Inputs& in, Outputs& out) const { out.set(0, in[0]); }
  bool operator==(const Fence&) const = default;
};

Op with_bodies(const Op& op, const std::function<Graph(const Graph&)>& change) {
  const auto changed = [&](const ops::Body& body) { return std::make_shared<const Graph>(change(*body)); };
  if (const auto* choice = op.as<ops::If>()) return ops::If{changed(choice->then_body), changed(choice->else_body)};
  if (const auto* loop = op.as<ops::Loop>()) return ops::Loop{changed(loop->body), loop->carried};
  return op;
}

/// A node that the affinity leaves free counts as on the first target, where it most likely goes.
Graph with_fences(const Graph& graph, const Placement& placement) {
  const auto side_of = [&](const Node* node) {
    return node != nullptr ? pinned_target(*node, placement).value_or(0) : 0;
  };
  Graph result;
  Copier copier(graph, result);
  copier.copy_sources();
  std::map<std::pair<ValueId, size_t>, ValueId> fenced;
  for (const Node& node : graph.nodes()) {
    ValueIds inputs = copier(node.inputs);
    const size_t side = side_of(&node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      // Integers may be sizes, whose values inference has to follow.
      if (!input || !is_float(graph.element(input)) || graph.constant(input) != nullptr) continue;
      if (side_of(graph.producer(input)) == side) continue;
      ValueId& fence = fenced[{input, side}];
      if (!fence) fence = result.add_node(Fence{side}, {inputs[i]}).outputs[0];
      inputs[i] = fence;
    }
    const Op op = with_bodies(node.op, [&](const Graph& body) { return with_fences(body, placement); });
    const Node& copy = result.add_node(op, std::move(inputs), node.origins);
    for (size_t i = 0; i < node.outputs.size(); ++i) copier.bind(node.outputs[i], copy.outputs[i]);
  }
  copier.copy_sinks();
  return result;
}

Graph without_fences(const Graph& graph) {
  Graph result;
  Copier copier(graph, result);
  copier.copy_sources();
  for (const Node& node : graph.nodes()) {
    ValueIds values = copier(node.inputs);
    if (!node.op.is<Fence>())
      values = result.add_node(with_bodies(node.op, without_fences), values, node.origins).outputs;
    for (size_t i = 0; i < node.outputs.size(); ++i) copier.bind(node.outputs[i], values[i]);
  }
  copier.copy_sinks();
  return result;
}

}  // namespace

Graph simplify_for(Graph graph, const Placement& placement) {
  const auto keeps_scales = [](const Target& target) { return target.device->keeps_scales_apart(); };
  const auto runs_programs = [](const Target& target) { return target.device->runs_programs(); };
  const SimplifyOptions options{.fold_scales = std::ranges::none_of(placement.targets, keeps_scales),
                                .computed_axes = std::ranges::all_of(placement.targets, runs_programs)};
  if (!placement.affinity || placement.targets.size() == 1) return simplify(std::move(graph), options);

  graph = with_fences(graph, placement);
  graph = without_fences(simplify(std::move(graph), options));
  return simplify(std::move(graph), {.fuse = false});  // Transposes that a fence held apart cancel now.
}

}  // namespace brink
