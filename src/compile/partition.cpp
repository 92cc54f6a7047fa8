#include "compile/partition.h"

#include <algorithm>

#include "base/text.h"
#include "compile/in_place_states.h"
#include "compile/schedule.h"
#include "graph/copier.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

std::vector<Piece> group_nodes(const Graph& graph, std::span<const Site> sites) {
  std::vector<Piece> pieces;
  for (const std::vector<size_t>& turn : schedule(graph, sites)) {
    const Site& first = sites[turn.front()];
    Piece& piece = pieces.emplace_back(Piece{.is_on_host = first.kind == Site::Kind::host, .target = first.target});
    for (const size_t index : turn) {
      piece.nodes.push_back(&graph.nodes()[index]);
      piece.is_open = piece.is_open || sites[index].is_open;
    }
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
    if (piece.is_on_host || piece.is_open) continue;
    std::map<size_t, std::int32_t> reads;
    for (const Node* node : piece.nodes) {
      for (const ValueId input : node->inputs) {
        if (const auto state = state_read_as.find(input); state != state_read_as.end()) ++reads[state->second];
      }
    }
    for (const auto& [index, count] : reads) {
      const State& state = graph.states()[index];
      if (count == uses[state.read.index] && may_hold(*placement.targets[piece.target].device, graph, state, uses) &&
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
        if (!input || seen_in[input.index] == &piece || is_weight(graph, input)) continue;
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

std::vector<Piece> partition(const Graph& graph, const Placement& placement, const SizeFlow& flow) {
  const std::vector<Site> sites = choose_sites(graph, placement, flow);
  require_sites(graph, placement, sites);
  std::vector<Piece> pieces = group_nodes(graph, sites);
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
  for (const size_t index : piece.states) copier.copy_state(graph.states()[index]);
  for (const Node* node : piece.nodes) {
    // Encoded weights come along with their readers, as constants do.
    for (const ValueId input : node->inputs) {
      if (is_encoded(graph, input) && !copier.is_bound(input)) copier.copy(*graph.producer(input));
    }
    copier.copy(*node);
  }
  for (const size_t index : piece.states) {
    result.write_state(copier(graph.states()[index].read), copier(graph.states()[index].write));
  }
  for (const ValueId output : piece.outputs) result.add_output(name_of(graph, output), copier(output));
  return result;
}

}  // namespace brink
