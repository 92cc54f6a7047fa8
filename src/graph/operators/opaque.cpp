#include "graph/operators/opaque.h"

#include "base/errors.h"
#include "graph/operators/control_flow.h"

namespace brink::ops {
namespace {

void collect_unsupported(const Graph& graph, std::vector<UnsupportedNode>& found) {
  for (const Node& node : graph.nodes()) {
    if (const auto* opaque = node.op.as<Opaque>(); opaque != nullptr && !opaque->blocked) {
      found.push_back({node.origins.empty() ? Origin{"", opaque->type} : node.origins.front(), opaque->reason});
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

void Opaque::evaluate(const Inputs&, Outputs&) const { throw Unsupported("{} cannot be run: {}", type, reason); }

std::vector<UnsupportedNode> unsupported_nodes(const Graph& graph) {
  std::vector<UnsupportedNode> found;
  collect_unsupported(graph, found);
  return found;
}

void refuse(std::span<const UnsupportedNode> nodes, std::span<const std::string> ways_out) {
  if (nodes.empty()) return;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const UnsupportedNode& node : nodes) groups[{node.origin.op, node.reason}].push_back(node.origin.name);
  std::string lines;
  for (const auto& [kind, names] : groups) {
    lines +=
        format("\n  {} ({} {}): {}", kind.first, names.size() == 1 ? "node" : "nodes", quoted_list(names), kind.second);
  }
  for (const std::string& way : ways_out) lines += "\n  hint: " + way;
  if (ways_out.empty()) {
    lines += format("\n  hint: cut the model before {} with --output, or after with --input",
                    nodes.size() == 1 ? "it" : "them");
  }
  throw Unsupported("{} {} not supported:{}", nodes.size(), nodes.size() == 1 ? "node is" : "nodes are", lines);
}

}  // namespace brink::ops
