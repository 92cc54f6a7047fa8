#include "plan/partition.h"

#include <algorithm>

#include "base/text.h"
#include "graph/copier.h"
#include "plan/schedule.h"

namespace brink {
namespace {

// Deferred nodes make one stage, whose plan may defer nodes again. From this depth on they make two stages, so that a
// long chain of data-dependent shapes nests as deep as its logarithm.
constexpr size_t kHalvingDepth = 4;

std::vector<Piece> group_nodes(const Graph& graph, std::span<const Site> sites, size_t most_deferred) {
  std::vector<Piece> pieces;
  for (const std::vector<size_t>& turn : schedule(graph, sites)) {
    const Site& site = sites[turn.front()];
    pieces.push_back(
        {.kind = site.kind == Site::Kind::host ? Piece::Kind::host : Piece::Kind::device, .target = site.target});
    for (const size_t index : turn) pieces.back().nodes.push_back(&graph.nodes()[index]);
  }

  std::vector<const Node*> deferred;
  for (size_t index = 0; index < sites.size(); ++index) {
    if (sites[index].is_deferred) deferred.push_back(&graph.nodes()[index]);
  }
  const size_t size = (deferred.size() + most_deferred - 1) / most_deferred;
  for (size_t i = 0; i < deferred.size(); ++i) {
    if (i % size == 0) pieces.push_back({Piece::Kind::deferred});
    pieces.back().nodes.push_back(deferred[i]);
  }
  return pieces;
}

/// A device holds the states that one piece of its own alone reads, and writes.
void give_states(const Graph& graph, const Placement& placement, std::vector<Piece>& pieces) {
  if (graph.states().empty()) return;
  const auto uses = count_uses(graph);
  std::map<ValueId, size_t> state_read_as;
  for (size_t i = 0; i < graph.states().size(); ++i) state_read_as.emplace(graph.states()[i].read, i);
  for (Piece& piece : pieces) {
    if (piece.kind != Piece::Kind::device || !placement.targets[piece.target].device->holds_state()) continue;
    std::map<size_t, std::int32_t> reads;
    for (const Node* node : piece.nodes) {
      for (const ValueId input : node->inputs) {
        if (const auto state = state_read_as.find(input); state != state_read_as.end()) ++reads[state->second];
      }
    }
    for (const auto& [index, count] : reads) {
      const State& state = graph.states()[index];
      if (count == uses[state.read.index] &&
          std::find(piece.nodes.begin(), piece.nodes.end(), graph.producer(state.write)) != piece.nodes.end()) {
        piece.states.push_back(index);
      }
    }
  }
}

void find_boundaries(const Graph& graph, std::vector<Piece>& pieces) {
  // By value index: the last piece that computed, held or read it.
  std::vector<const Piece*> seen_in(graph.value_count());
  for (const Piece& piece : pieces) {
    for (const size_t state : piece.states) seen_in[graph.states()[state].read.index] = &piece;
  }
  std::vector<bool> leaves(graph.value_count());
  for (const Port& port : graph.outputs()) leaves[port.value.index] = true;
  for (const State& state : graph.states()) {
    if (seen_in[state.read.index] == nullptr) leaves[state.write.index] = true;
  }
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

std::vector<Piece> partition(const Graph& graph, const Placement& placement) {
  const std::vector<Site> sites = choose_sites(graph, placement);
  require_sites(graph, placement, sites);
  std::vector<Piece> pieces = group_nodes(graph, sites, placement.depth < kHalvingDepth ? 1 : 2);
  give_states(graph, placement, pieces);
  find_boundaries(graph, pieces);
  return pieces;
}

Graph extract(const Graph& graph, const Piece& piece) {
  Graph result;
  Copier copier(graph, result);
  for (const ValueId input : piece.inputs) {
    copier.bind(input, result.add_input(name_of(graph, input), graph.fact(input).type));
  }
  for (const size_t index : piece.states) {
    const State& state = graph.states()[index];
    copier.bind(state.read, result.add_state(state.name, state.initial));
  }
  for (const Node* node : piece.nodes) copier.copy(*node);
  for (const size_t index : piece.states) {
    result.write_state(copier(graph.states()[index].read), copier(graph.states()[index].write));
  }
  for (const ValueId output : piece.outputs) result.add_output(name_of(graph, output), copier(output));
  return result;
}

}  // namespace brink
