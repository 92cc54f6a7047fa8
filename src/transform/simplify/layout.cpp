// Removes Transposes by running whole regions of the graph in another layout. A region is a connected set of nodes that
// can take their data with its axes in any order (Op::permutable_inputs), between nodes that cannot, such as
// convolutions.
//
// The permutations worth trying are those that cancel a Transpose at the region's edge. Each is priced by the
// Transposes that it would remove and add, and the best is taken if it gains; failing that, single nodes are tried. The
// graph is then copied with a Transpose on each side of every chosen node, and the usual clean-up cancels those that
// meet.
#include <algorithm>
#include <array>
#include <set>

#include "graph/copier.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/transpose.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/permute.h"
#include "transform/simplify/rules.h"

namespace brink::simplification {
namespace {

/// Indices of connected nodes that can run in any layout, so long as it is the same one.
using Region = std::set<size_t>;

/// A change in the number of Transposes, the most important count first: those that move elements, those next to a
/// convolution or pool, where they stand in the way of fusion, and all of them.
struct Cost {
  std::array<int, 3> counts{};

  void add(int sign, const Shape& input, const Ints& permutation, bool next_to_window) {
    if (is_identity_permutation(permutation)) return;
    counts[0] += moves_no_element(input, permutation) ? 0 : sign;
    counts[1] += next_to_window ? sign : 0;
    counts[2] += sign;
  }
};

/// What another layout would do to a region.
struct Change {
  Ints permutation;
  Cost cost = {};
  /// The Transposes that the cost counts on. Two changes at once must not count on the same one.
  std::vector<size_t> transposes = {};
};

bool slides_window(const Node* node) {
  return node != nullptr && (node->op.is<ops::Conv>() || node->op.is<ops::ConvTranspose>() ||
                             node->op.is<ops::MaxPool>() || node->op.is<ops::AveragePool>());
}

class LayoutChooser {
 public:
  explicit LayoutChooser(const Graph& graph)
      : graph_(&graph), uses_(count_uses(graph)), readers_(graph.value_count()), chosen_(graph.nodes().size()) {
    for (const Node& node : graph.nodes()) {
      for (const ValueId input : node.inputs) {
        if (input) readers_[input.index].push_back(data_inputs_.size());
      }
      data_inputs_.push_back(data_input_count(graph, node));
    }
  }

  /// By node: the permutation of its data, or none to leave it alone.
  std::vector<Ints> choose() {
    std::vector<bool> visited(data_inputs_.size());
    for (size_t first = 0; first < visited.size(); ++first) {
      if (visited[first] || data_inputs_[first] == 0) continue;
      const Region region = region_around(first);
      for (const size_t index : region) visited[index] = true;
      if (improve(region) || region.size() == 1) continue;
      for (const size_t index : region) {
        if (improve({index})) break;
      }
    }
    return chosen_;
  }

 private:
  const Node& node(size_t index) const { return graph_->nodes()[index]; }
  std::span<const ValueId> data_of(size_t index) const {
    return std::span(node(index).inputs).first(data_inputs_[index]);
  }

  const Ints* permutation_of(std::optional<size_t> index) const {
    const auto* transpose = index ? node(*index).op.as<ops::Transpose>() : nullptr;
    return transpose != nullptr ? &transpose->permutation : nullptr;
  }

  Region region_around(size_t first) const {
    const size_t rank = layout_rank(*graph_, node(first));
    Region region;
    for (std::vector<size_t> pending{first}; !pending.empty();) {
      const size_t index = pending.back();
      pending.pop_back();
      if (data_inputs_[index] == 0 || layout_rank(*graph_, node(index)) != rank) continue;
      if (!region.insert(index).second) continue;
      ValueIds values = node(index).outputs;
      values.insert(values.end(), data_of(index).begin(), data_of(index).end());
      for (const ValueId value : values) {
        if (graph_->constant(value) != nullptr || graph_->shape(value).rank() != rank) continue;
        if (const auto producer = graph_->value(value).producer) pending.push_back(*producer);
        // The readers of a value are queued once, by the first of them.
        const std::vector<size_t>& readers = readers_[value.index];
        const auto is_in = [&](size_t reader) { return reader != index && region.contains(reader); };
        if (std::none_of(readers.begin(), readers.end(), is_in))
          pending.insert(pending.end(), readers.begin(), readers.end());
      }
    }
    return region;
  }

  /// The data that comes from outside and would need a Transpose at run time.
  std::set<ValueId> inputs_of(const Region& region, size_t rank) const {
    std::set<ValueId> inputs;
    for (const size_t index : region) {
      for (const ValueId value : data_of(index)) {
        const auto producer = graph_->value(value).producer;
        const bool inside = producer && region.contains(*producer) && graph_->shape(value).rank() == rank;
        if (!inside && graph_->constant(value) == nullptr && !fits_any_layout(*graph_, value, rank))
          inputs.insert(value);
      }
    }
    return inputs;
  }

  /// The permutations that would cancel a Transpose at the region's edge.
  std::set<Ints> candidates(const Region& region, const std::set<ValueId>& inputs, size_t rank) const {
    std::set<Ints> found;
    for (const ValueId input : inputs) {
      if (const Ints* permutation = permutation_of(graph_->value(input).producer)) {
        found.insert(inverse_permutation(*permutation));
      }
    }
    for (const size_t index : region) {
      for (const ValueId output : node(index).outputs) {
        for (const size_t reader : readers_[output.index]) {
          if (const Ints* permutation = permutation_of(reader)) found.insert(*permutation);
        }
      }
    }
    std::erase_if(found, [&](const Ints& permutation) { return permutation.size() != rank; });
    return found;
  }

  // These two look past one reshape, which is how a 1-D convolution may be written.
  bool feeds_window(ValueId value, bool past_reshape = true) const {
    return std::any_of(readers_[value.index].begin(), readers_[value.index].end(), [&](size_t index) {
      const Node& reader = node(index);
      if (past_reshape && ops::only_reshapes(reader.op)) return feeds_window(reader.outputs[0], false);
      return slides_window(&reader);
    });
  }

  bool follows_window(ValueId value) const {
    const Node* source = graph_->producer(value);
    if (source != nullptr && ops::only_reshapes(source->op)) source = graph_->producer(source->inputs[0]);
    return slides_window(source);
  }

  void count_input(const Region& region, ValueId input, Change& change) const {
    Ints needed = change.permutation;
    const auto producer = graph_->value(input).producer;
    if (const Ints* own = permutation_of(producer); own != nullptr && own->size() == needed.size()) {
      const std::vector<size_t>& readers = readers_[input.index];
      const auto inside = std::count_if(readers.begin(), readers.end(), [&](size_t i) { return region.contains(i); });
      const bool dies = inside == uses_[input.index];
      input = node(*producer).inputs[0];
      if (dies) change.cost.add(-1, graph_->shape(input), *own, follows_window(input));
      change.transposes.push_back(*producer);
      needed = permuted(*own, needed);
    }
    for (const size_t reader : readers_[input.index]) {
      const Ints* existing = permutation_of(reader);
      if (existing != nullptr && *existing == needed) return change.transposes.push_back(reader);
    }
    Shape shape = graph_->shape(input);
    if (shape.is_ranked()) shape = broadcast(shape, Ints(needed.size(), 1));
    change.cost.add(1, shape, needed, follows_window(input));
  }

  void count_output(const Region& region, ValueId output, const Ints& permutation, Change& change) const {
    const Shape& shape = graph_->shape(output);
    const Shape moved = permuted(shape.dims(), permutation);
    const Ints undo = inverse_permutation(permutation);
    bool needed_as_it_was = uses_[output.index] > std::ssize(readers_[output.index]);
    for (const size_t reader : readers_[output.index]) {
      if (const Ints* own = permutation_of(reader)) {
        const bool next_to_window = feeds_window(node(reader).outputs[0]);
        change.cost.add(-1, shape, *own, next_to_window);
        change.cost.add(1, moved, permuted(undo, *own), next_to_window);
        change.transposes.push_back(reader);
      } else if (!node(reader).op.is<ops::ShapeOf>()) {
        needed_as_it_was = needed_as_it_was || !region.contains(reader) || undo.size() != change.permutation.size();
      }
    }
    if (needed_as_it_was) change.cost.add(1, moved, undo, feeds_window(output));
  }

  /// Whether the change counts on a Transpose twice, as it does on one between two nodes of the region, or on one
  /// that another change has taken.
  bool conflicts(Change& change) const {
    std::vector<size_t>& all = change.transposes;
    std::sort(all.begin(), all.end());
    return std::adjacent_find(all.begin(), all.end()) != all.end() ||
           std::any_of(all.begin(), all.end(), [&](size_t index) { return taken_.contains(index); });
  }

  bool improve(const Region& region) {
    const size_t rank = layout_rank(*graph_, node(*region.begin()));
    const std::set<ValueId> inputs = inputs_of(region, rank);
    Change best;
    for (const Ints& permutation : candidates(region, inputs, rank)) {
      Change change{permutation};
      for (const ValueId input : inputs) count_input(region, input, change);
      for (const size_t index : region) {
        const Ints own = output_permutation(*graph_, node(index), permutation);
        for (const ValueId output : node(index).outputs) count_output(region, output, own, change);
      }
      if (change.cost.counts < best.cost.counts && !conflicts(change)) best = std::move(change);
    }
    if (best.permutation.empty()) return false;
    taken_.insert(best.transposes.begin(), best.transposes.end());
    for (const size_t index : region) chosen_[index] = best.permutation;
    return true;
  }

  const Graph* graph_;
  std::vector<std::int32_t> uses_;
  /// By value: the nodes that read it, once for each time that they do.
  std::vector<std::vector<size_t>> readers_;
  /// By node: see data_input_count().
  std::vector<size_t> data_inputs_;
  std::vector<Ints> chosen_;
  std::set<size_t> taken_;
};

void copy_permuted(const Graph& graph, const Node& node, const Ints& permutation, Copier& copier, Graph& target) {
  Builder edges(target);  // The Transposes do none of the node's work, so they have no origins.
  Builder inner(target, node.origins);
  ValueIds inputs = copier(node.inputs);
  for (ValueId& input : std::span(inputs).first(data_input_count(graph, node))) {
    input = permuted_operand(edges, input, permutation);
  }
  const ValueIds outputs = emit_permuted(inner, node.op, std::move(inputs), permutation);
  const Ints undo = inverse_permutation(output_permutation(graph, node, permutation));
  for (size_t i = 0; i < outputs.size(); ++i) copier.bind(node.outputs[i], ops::transpose(edges, outputs[i], undo));
}

}  // namespace

std::optional<Graph> with_better_layouts(const Graph& graph) {
  const auto is_transpose = [](const Node& node) { return node.op.is<ops::Transpose>(); };
  if (std::none_of(graph.nodes().begin(), graph.nodes().end(), is_transpose)) return std::nullopt;
  const std::vector<Ints> chosen = LayoutChooser(graph).choose();
  if (std::all_of(chosen.begin(), chosen.end(), [](const Ints& permutation) { return permutation.empty(); })) {
    return std::nullopt;
  }

  Graph result;
  Copier copier(graph, result);
  copier.copy_sources();
  for (size_t index = 0; index < chosen.size(); ++index) {
    if (chosen[index].empty()) {
      copier.copy(graph.nodes()[index]);
    } else {
      copy_permuted(graph, graph.nodes()[index], chosen[index], copier, result);
    }
  }
  copier.copy_sinks();
  return result;
}

}  // namespace brink::simplification
