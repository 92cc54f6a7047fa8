#include "claims.h"

#include <algorithm>

#include "base/errors.h"
#include "brink/placement.h"
#include "extract.h"

namespace brink::ort {
namespace {

using Refusals = std::map<size_t, std::string>;

/// What can be told without asking a device.
std::optional<std::string> plain_objection(const GraphView& graph, const NodeView& node) {
  if (node.has_subgraphs) return "ONNX Runtime runs branches and loops, and offers their bodies apart";
  if (node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial" ||
      (node.op == "Dropout" && node.inputs.size() > 2)) {
    return "its random numbers follow ONNX Runtime's seeds";
  }
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) {
      if (name.empty() || element_type(graph.values.at(name).type)) continue;
      return format("'{}' is not known to be a tensor of a type that brink has", name);
    }
  }
  return std::nullopt;
}

/// A node goes in the first piece that can run it. A refused node runs after the pieces that it reads.
std::vector<NodeSet> pieces_without(const GraphView& graph, const Refusals& refusals) {
  std::vector<size_t> stages(graph.nodes.size());
  std::map<size_t, NodeSet> by_stage;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const bool is_refused = refusals.contains(index);
    for (const auto* names : {&graph.nodes[index].inputs, &graph.nodes[index].captures}) {
      for (const std::string& name : *names) {
        const auto producer = name.empty() ? std::nullopt : graph.values.at(name).producer;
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

Refusals all_refused(const NodeSet& set, const std::string& reason) {
  Refusals refusals;
  for (const size_t node : set) refusals[node] = reason;
  return refusals;
}

Refusals ask_device(const GraphView& graph, const NodeSet& set, const Options& options) {
  const std::vector<std::string> outputs = graph.outputs_of(set);
  if (outputs.empty()) return all_refused(set, "nothing reads its result");
  try {
    std::map<std::string, std::string> reasons;
    const Model model = extract(graph, set, outputs);
    for (const NodePlacement& node : query_placement(model, options.device, options.for_piece(graph, set)).nodes) {
      if (node.status == NodePlacement::Status::unsupported) reasons[node.name] = node.reason;
    }
    Refusals refusals;
    for (const size_t node : set) {
      if (const auto found = reasons.find(graph.nodes[node].name); found != reasons.end()) {
        refusals[node] = found->second;
      }
    }
    return refusals.empty() && !reasons.empty() ? all_refused(set, reasons.begin()->second) : refusals;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported && error.kind() != Error::Kind::invalid_model) throw;
    if (set.size() == 1) return all_refused(set, error.what());
    // One node spoilt the whole piece, so find it by halves.
    const auto middle = set.begin() + static_cast<std::ptrdiff_t>(set.size() / 2);
    Refusals refusals = ask_device(graph, {set.begin(), middle}, options);
    refusals.merge(ask_device(graph, {middle, set.end()}, options));
    return refusals.empty() ? all_refused(set, error.what()) : refusals;
  }
}

}  // namespace

Claims claim_nodes(const GraphView& graph, const Options& options) {
  Claims claims;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    auto reason = options.objection(graph.nodes[index]);
    if (!reason) reason = plain_objection(graph, graph.nodes[index]);
    if (reason) claims.refusals[index] = *reason;
  }

  // A refusal changes the pieces, and with them what the device knows of their inputs.
  std::vector<NodeSet> accepted;
  for (bool is_settled = false; !is_settled;) {
    is_settled = true;
    claims.pieces = pieces_without(graph, claims.refusals);
    for (const NodeSet& piece : claims.pieces) {
      if (std::ranges::find(accepted, piece) != accepted.end()) continue;
      Refusals refusals = ask_device(graph, piece, options);
      if (refusals.empty()) accepted.push_back(piece);
      is_settled = is_settled && refusals.empty();
      claims.refusals.merge(refusals);
    }
  }

  if (options.most_pieces && claims.pieces.size() > *options.most_pieces) {
    std::ranges::stable_sort(claims.pieces, std::greater{}, &NodeSet::size);
    for (; claims.pieces.size() > *options.most_pieces; claims.pieces.pop_back()) {
      claims.refusals.merge(all_refused(claims.pieces.back(), "its piece is past max_num_subgraphs"));
    }
  }
  return claims;
}

}  // namespace brink::ort
