#include "graph/operators/opaque.h"

#include "graph/operators/control_flow.h"

namespace brink::ops {
namespace {

void collect_unsupported(const Graph& graph, std::vector<UnsupportedNode>& found) {
  for (const Node& node : graph.nodes()) {
    if (const auto* opaque = node.op.as<Opaque>(); opaque != nullptr && !opaque->blocked) {
      found.push_back(
          {node.origins.empty() ? Origin{"", opaque->type} : node.origins.front(), opaque->reason, opaque->remedies});
    }
    for (const Graph* body : bodies_of(node.op)) collect_unsupported(*body, found);
  }
}

}  // namespace

ElementTypes Opaque::element_types(const Inputs&) const {
  ElementTypes types;
  for (const TensorType& output : outputs) types.push_back(output.element);
  return types;
}

Shapes Opaque::shapes(const Inputs&) const {
  Shapes shapes;
  for (const TensorType& output : outputs) shapes.push_back(output.shape);
  return shapes;
}

void Opaque::evaluate(const Inputs&, Outputs&) const {
  throw Error(Error::Kind::unsupported, format("{} cannot be run: {}", type, reason), remedies);
}

std::vector<UnsupportedNode> unsupported_nodes(const Graph& graph) {
  std::vector<UnsupportedNode> found;
  collect_unsupported(graph, found);
  return found;
}

void refuse(std::span<const UnsupportedNode> nodes, std::span<const Hint> hints) {
  if (nodes.empty()) return;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  Hint lines;
  for (const UnsupportedNode& node : nodes) {
    groups[{node.origin.op, node.reason}].push_back(node.origin.name);
    lines.remedies.insert(lines.remedies.end(), node.remedies.begin(), node.remedies.end());
  }
  for (const auto& [kind, names] : groups) {
    lines.text +=
        format("\n  {} ({} {}): {}", kind.first, names.size() == 1 ? "node" : "nodes", quoted_list(names), kind.second);
  }
  const Hint cut("cut the model before {} with {}, or after with {}", nodes.size() == 1 ? "it" : "them",
                 Remedy::outputs, Remedy::inputs);
  throw Unsupported("{} {} not supported:{}\n  hint: {}", nodes.size(), nodes.size() == 1 ? "node is" : "nodes are",
                    lines, hints.empty() ? cut : join(hints, "\n  hint: "));
}

}  // namespace brink::ops
