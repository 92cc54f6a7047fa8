#include "delegation/claims.h"

#include <algorithm>

#include "base/errors.h"
#include "brink/placement.h"

namespace brink::delegation {
namespace {

Refusals all_refused(const NodeSet& set, const std::string& reason) {
  Refusals refusals;
  for (const size_t node : set) refusals[node] = reason;
  return refusals;
}

Refusals ask_device(const HostGraph& graph, const NodeSet& set, const Options& options) {
  try {
    const std::optional<Model> model = graph.model_of(set);
    if (!model) return all_refused(set, "nothing reads its result");
    std::map<std::string, std::string> reasons;
    for (const NodePlacement& node : query_placement(*model, options.device, graph.options_for(set, options)).nodes) {
      if (node.status == NodePlacement::Status::unsupported) reasons[node.name] = node.reason;
    }
    Refusals refusals;
    for (const size_t node : set) {
      if (const auto found = reasons.find(graph.host_nodes()[node].name); found != reasons.end()) {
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

CompileOptions HostGraph::options_for(const NodeSet& set, const Options& options) const {
  std::vector<HostNode> nodes;
  nodes.reserve(set.size());
  for (const size_t node : set) nodes.push_back(host_nodes()[node]);
  return options.for_piece(nodes);
}

std::string Claims::summary(const std::string& device, std::string_view of) const {
  size_t taken = 0;
  for (const NodeSet& piece : pieces) taken += piece.size();
  return format("{} takes {} of {} nodes{}, in {} piece{}", device, taken, taken + refusals.size(), of, pieces.size(),
                pieces.size() == 1 ? "" : "s");
}

Claims claim_nodes(const HostGraph& graph, const Options& options) {
  Claims claims;
  for (size_t index = 0; index < graph.host_nodes().size(); ++index) {
    auto reason = options.objection(graph.host_nodes()[index]);
    if (!reason) reason = graph.plain_objection(index);
    if (reason) claims.refusals[index] = *reason;
  }

  // A refusal changes the pieces, and with them what the device knows of their inputs.
  std::vector<NodeSet> accepted;
  for (bool is_settled = false; !is_settled;) {
    is_settled = true;
    claims.pieces = graph.pieces_without(claims.refusals);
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

}  // namespace brink::delegation
