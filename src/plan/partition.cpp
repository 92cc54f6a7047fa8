#include "plan/partition.h"

#include <algorithm>

#include "base/text.h"
#include "graph/copier.h"
#include "ops/control_flow.h"

namespace brink {
namespace {

/// The nodes that can run once as many rounds of host nodes have.
struct Round {
  std::vector<const Node*> on_device;
  std::vector<const Node*> on_host;
};

std::vector<Piece> group_nodes(const Graph& graph, size_t most_deferred) {
  constexpr size_t kDeferred = SIZE_MAX;
  std::vector<size_t> ready_in(graph.value_count());
  std::vector<Round> rounds;
  std::vector<const Node*> deferred;
  for (const Node& node : graph.nodes()) {
    size_t round = are_static(graph, node.inputs) ? 0 : kDeferred;
    for (const ValueId input : node.inputs) round = std::max(round, input ? ready_in[input.index] : 0);
    if (round == kDeferred) {
      deferred.push_back(&node);
    } else {
      rounds.resize(std::max(rounds.size(), round + 1));
      const bool on_device = are_static(graph, node.outputs) && ops::bodies_of(node.op).empty();
      (on_device ? rounds[round].on_device : rounds[round].on_host).push_back(&node);
      if (!on_device) ++round;
    }
    for (const ValueId output : node.outputs) ready_in[output.index] = round;
  }

  std::vector<Piece> pieces;
  for (Round& round : rounds) {
    if (!round.on_device.empty()) pieces.push_back({Piece::Kind::device, std::move(round.on_device)});
    for (const Node* node : round.on_host) pieces.push_back({Piece::Kind::host, {node}});
  }
  const size_t size = (deferred.size() + most_deferred - 1) / most_deferred;
  for (size_t i = 0; i < deferred.size(); ++i) {
    if (i % size == 0) pieces.push_back({Piece::Kind::deferred});
    pieces.back().nodes.push_back(deferred[i]);
  }
  return pieces;
}

void find_boundaries(const Graph& graph, std::vector<Piece>& pieces) {
  // By value index: the last piece that computed or read it.
  std::vector<const Piece*> seen_in(graph.value_count());
  std::vector<bool> leaves(graph.value_count());
  for (const Port& port : graph.outputs()) leaves[port.value.index] = true;
  for (const State& state : graph.states()) leaves[state.write.index] = true;
  for (Piece& piece : pieces) {
    for (const Node* node : piece.nodes) {
      for (const ValueId input : node->inputs) {
        if (!input || seen_in[input.index] == &piece || graph.constant(input) != nullptr) continue;
        seen_in[input.index] = &piece;
        leaves[input.index] = true;
        piece.inputs.push_back(input);
      }
      for (const ValueId output : node->outputs) seen_in[output.index] = &piece;
    }
  }
  for (Piece& piece : pieces) {
    for (const Node* node : piece.nodes) {
      std::copy_if(node->outputs.begin(), node->outputs.end(), std::back_inserter(piece.outputs),
                   [&](ValueId output) { return leaves[output.index]; });
    }
  }
}

std::string name_of(const Graph& graph, ValueId value) {
  for (const SourceName& source : graph.value(value).names) {
    if (source.permutation.empty()) return source.name;
  }
  return format("%{}", value.index);
}

}  // namespace

bool are_static(const Graph& graph, const ValueIds& values) {
  return std::all_of(values.begin(), values.end(), [&](ValueId id) { return !id || graph.shape(id).is_static(); });
}

std::vector<Piece> partition(const Graph& graph, size_t most_deferred) {
  std::vector<Piece> pieces = group_nodes(graph, most_deferred);
  find_boundaries(graph, pieces);
  return pieces;
}

Graph extract(const Graph& graph, const Piece& piece) {
  Graph result;
  Copier copier(graph, result);
  for (const ValueId input : piece.inputs) {
    copier.bind(input, result.add_input(name_of(graph, input), graph.fact(input).type));
  }
  for (const Node* node : piece.nodes) copier.copy(*node);
  for (const ValueId output : piece.outputs) result.add_output(name_of(graph, output), copier(output));
  return result;
}

}  // namespace brink
