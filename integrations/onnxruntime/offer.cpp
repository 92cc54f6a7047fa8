#include "offer.h"

#include <algorithm>

#include "base/errors.h"
#include "extract.h"

namespace brink::ort {

Offer::Offer(const GraphView& graph) : graph_(graph) {
  for (const NodeView& node : graph.nodes) nodes_.push_back({node.name, node.op, node.outputs});
}

std::optional<std::string> Offer::plain_objection(size_t index) const {
  const NodeView& node = graph_.nodes[index];
  if (node.has_subgraphs) return "ONNX Runtime runs branches and loops, and offers their bodies apart";
  if (node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial" ||
      (node.op == "Dropout" && node.inputs.size() > 2)) {
    return "its random numbers follow ONNX Runtime's seeds";
  }
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) {
      if (name.empty() || element_type(graph_.values.at(name).type)) continue;
      return format("'{}' is not known to be a tensor of a type that brink has", name);
    }
  }
  return std::nullopt;
}

/// A node goes in the first piece that can run it. A refused node runs after the pieces that it reads.
std::vector<NodeSet> Offer::pieces_without(const delegation::Refusals& refusals) const {
  std::vector<size_t> stages(graph_.nodes.size());
  std::map<size_t, NodeSet> by_stage;
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const bool is_refused = refusals.contains(index);
    for (const auto* names : {&graph_.nodes[index].inputs, &graph_.nodes[index].captures}) {
      for (const std::string& name : *names) {
        const auto producer = name.empty() ? std::nullopt : graph_.values.at(name).producer;
        if (!producer) continue;
        stages[index] =
            std::max(stages[index], stages[*producer] + (is_refused && !refusals.contains(*producer) ? 1 : 0));
      }
    }
    if (!is_refused) by_stage[stages[index]].push_back(index);
  }
  std::vector<NodeSet> pieces;
  pieces.reserve(by_stage.size());
  for (auto& [stage, set] : by_stage) pieces.push_back(std::move(set));
  return pieces;
}

std::optional<Model> Offer::model_of(const NodeSet& set) const {
  const std::vector<std::string> outputs = graph_.outputs_of(set);
  if (outputs.empty()) return std::nullopt;
  return read_extract(graph_, extract(graph_, set, outputs));
}

}  // namespace brink::ort
