#include "compile/schedule.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"

namespace brink {
namespace {

class Scheduler {
 public:
  Scheduler(const Graph& graph, std::span<const Site> sites)
      : graph_(&graph),
        sites_(sites),
        readers_(readers_by_node(graph)),
        waiting_for_(sites.size()),
        changes_after_(sites.size()),
        turn_of_(sites.size()) {
    for (size_t node = sites.size(); node-- > 0;) {
      if (!takes_part(node)) continue;
      ready_.resize(std::max(ready_.size(), sites[node].target + 1));
      for (const size_t reader : readers_[node]) {
        if (!takes_part(reader)) continue;
        ++waiting_for_[reader];
        const size_t changes = changes_after_[reader] + (can_share_turn(node, reader) ? 0 : 1);
        changes_after_[node] = std::max(changes_after_[node], changes);
      }
    }
  }

  std::vector<std::vector<size_t>> run() {
    for (size_t node = 0; node < sites_.size(); ++node) {
      if (takes_part(node) && waiting_for_[node] == 0) make_ready(node);
    }
    while (take_turn()) ++turn_count_;
    delay_until_read();

    std::vector<std::vector<size_t>> turns(turn_count_);
    for (size_t node = 0; node < sites_.size(); ++node) {
      if (takes_part(node)) turns[turn_of_[node]].push_back(node);
    }
    std::erase_if(turns, [](const std::vector<size_t>& turn) { return turn.empty(); });
    return turns;
  }

 private:
  struct Queue {
    std::vector<size_t> nodes;
    /// One more than the most changes of turn that follow any of them; 0 if there are none.
    size_t urgency = 0;
  };

  bool takes_part(size_t node) const { return sites_[node].kind != Site::Kind::folded; }
  bool is_on_device(size_t node) const {
    return sites_[node].kind == Site::Kind::device || sites_[node].kind == Site::Kind::sizes;
  }
  bool can_share_turn(size_t node, size_t reader) const {
    return is_on_device(node) && is_on_device(reader) && sites_[node].target == sites_[reader].target &&
           std::ranges::count(sites_[reader].waits_for, node) == 0;
  }

  void make_ready(size_t node) {
    if (!is_on_device(node)) return ready_on_host_.push_back(node);
    Queue& queue = ready_[sites_[node].target];
    queue.nodes.push_back(node);
    queue.urgency = std::max(queue.urgency, changes_after_[node] + 1);
  }

  void take(size_t node) {
    turn_of_[node] = turn_count_;
    for (const size_t reader : readers_[node]) {
      if (!takes_part(reader) || --waiting_for_[reader] > 0) continue;
      const auto is_in_this_turn = [&](size_t writer) { return turn_of_[writer] == turn_count_; };
      std::ranges::any_of(sites_[reader].waits_for, is_in_this_turn) ? held_back_.push_back(reader)
                                                                     : make_ready(reader);
    }
  }

  /// A host node has a turn to itself in any case, so it goes first, and may let more nodes into the next one.
  bool take_turn() {
    for (const size_t node : std::exchange(held_back_, {})) make_ready(node);
    if (!ready_on_host_.empty()) {
      const size_t node = ready_on_host_.front();
      ready_on_host_.pop_front();
      take(node);
      return true;
    }
    const auto queue = std::max_element(ready_.begin(), ready_.end(),
                                        [](const Queue& a, const Queue& b) { return a.urgency < b.urgency; });
    if (queue == ready_.end() || queue->nodes.empty()) return false;
    while (!queue->nodes.empty()) {
      const size_t node = queue->nodes.back();
      queue->nodes.pop_back();
      take(node);
    }
    queue->urgency = 0;
    return true;
  }

  /// By node.
  std::vector<bool> views_of_grown_states() const {
    std::vector<bool> is_cache(graph_->value_count());
    for (const State& state : graph_->states()) is_cache[state.write.index] = state.growth_axis.has_value();
    std::vector<bool> is_view;
    for (const Node& node : graph_->nodes()) {
      const bool relabels = ops::only_reshapes(node.op) || node.op.is<ops::Transpose>() || node.op.is<ops::Expand>();
      is_view.push_back(relabels && is_cache[node.inputs[0].index]);
      if (is_view.back()) is_cache[node.outputs[0].index] = true;
    }
    return is_view;
  }

  /// What reads only weights and states could run in the first turn, but then those would have to be transferred. So
  /// would a view of a state that has grown, which costs nothing in the turn that reads it.
  void delay_until_read() {
    std::vector<bool> reads_input(graph_->value_count());
    for (const Port& port : graph_->inputs()) reads_input[port.value.index] = true;
    for (const Node& node : graph_->nodes()) {
      const bool reads =
          std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return id && reads_input[id.index]; });
      for (const ValueId output : node.outputs) reads_input[output.index] = reads;
    }
    const std::vector<bool> is_cache_view = views_of_grown_states();
    for (size_t node = sites_.size(); node-- > 0;) {
      const std::vector<size_t>& readers = readers_[node];
      if (readers.empty() || (reads_input[graph_->nodes()[node].outputs[0].index] && !is_cache_view[node]) ||
          !std::all_of(readers.begin(), readers.end(), [&](size_t reader) { return can_share_turn(node, reader); })) {
        continue;
      }
      turn_of_[node] = turn_count_;
      for (const size_t reader : readers) turn_of_[node] = std::min(turn_of_[node], turn_of_[reader]);
    }
  }

  const Graph* graph_;
  std::span<const Site> sites_;
  // By node.
  std::vector<std::vector<size_t>> readers_;
  std::vector<size_t> waiting_for_;
  std::vector<size_t> changes_after_;
  std::vector<size_t> turn_of_;

  /// By target.
  std::vector<Queue> ready_;
  std::deque<size_t> ready_on_host_;
  /// Ready, but their sizes are computed in the present turn.
  std::vector<size_t> held_back_;
  size_t turn_count_ = 0;
};

}  // namespace

std::vector<std::vector<size_t>> schedule(const Graph& graph, std::span<const Site> sites) {
  return Scheduler(graph, sites).run();
}

}  // namespace brink
