#include "execute/counters/source_flow.h"

#include <algorithm>
#include <set>
#include <utility>

namespace brink {
namespace {

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
}

}  // namespace

/// Walks the steps in order, and knows which one last handled each vertex's result.
class SourceFlow::Wiring {
 public:
  Wiring(const SourceFlow& flow, std::span<Counter> steps)
      : flow_(&flow), steps_(steps), holders_(flow.vertices_.size()) {}

  void add(size_t step, const std::string& tensor) {
    Vertices covered;
    for (const std::string& origin : steps_[step].origins) {
      const auto found = flow_->vertex_by_node_.find(origin);
      if (found != flow_->vertex_by_node_.end()) covered.push_back(found->second);
    }
    Vertices needed = tensor.empty() ? Vertices() : makers_of(tensor);
    if (covered.empty() && needed.empty()) {
      unplaced_.push_back(step);
      return;
    }
    const bool is_move = !needed.empty();
    if (!is_move) needed = covered;  // Those that no earlier step has begun lead on to their sources.
    const Vertices holding = nearest_held(needed);
    // A step that names neither a node nor a tensor prepares an operand of the step that follows it.
    const std::vector<size_t> preparing = std::exchange(unplaced_, {});
    for (size_t i = 0; i < holding.size(); ++i) feed(i < preparing.size() ? preparing[i] : step, holding[i]);
    for (const size_t earlier : preparing) add_once(steps_[step].inputs, earlier);
    if (is_move) covered.insert(covered.end(), needed.begin(), needed.end());
    for (const size_t vertex : covered) holders_[vertex] = step;
  }

  void finish() {
    for (const size_t step : unplaced_) {
      if (step > 0) steps_[step].inputs = {step - 1};
    }
    for (const auto& [name, makers] : flow_->outputs_) {
      std::optional<size_t> last;
      for (const size_t vertex : nearest_held(makers)) last = std::max(last, holders_[vertex]);
      if (last) steps_[*last].model_outputs.push_back(name);
    }
  }

 private:
  Vertices makers_of(const std::string& tensor) const {
    const auto makers = flow_->makers_by_tensor_.find(tensor);
    if (makers != flow_->makers_by_tensor_.end()) return makers->second;
    const auto node = flow_->vertex_by_node_.find(tensor);
    return node != flow_->vertex_by_node_.end() ? Vertices{node->second} : Vertices();
  }

  /// Looks back from `start`, through the nodes that were folded, to those that a step holds and the model's inputs.
  Vertices nearest_held(const Vertices& start) const {
    Vertices found;
    Vertices pending(start.rbegin(), start.rend());
    for (std::set<size_t> seen; !pending.empty();) {
      const size_t vertex = pending.back();
      pending.pop_back();
      if (!seen.insert(vertex).second) continue;
      const auto& [sources, input] = flow_->vertices_[vertex];
      if (holders_[vertex] || input) {
        found.push_back(vertex);
      } else {
        pending.insert(pending.end(), sources.rbegin(), sources.rend());
      }
    }
    return found;
  }

  void feed(size_t step, size_t vertex) {
    if (holders_[vertex]) return add_once(steps_[step].inputs, *holders_[vertex]);
    add_once(steps_[step].model_inputs, *flow_->vertices_[vertex].input);
  }

  const SourceFlow* flow_;
  std::span<Counter> steps_;
  std::vector<std::optional<size_t>> holders_;
  std::vector<size_t> unplaced_;
};

void SourceFlow::connect(std::span<Counter> steps, std::span<const std::string> tensors) const {
  Wiring wiring(*this, steps);
  for (size_t step = 0; step < steps.size(); ++step) {
    // What moves no data, such as the host's time to start kernels, has no edges.
    if (steps[step].result || !steps[step].origins.empty() || steps[step].bytes > 0) wiring.add(step, tensors[step]);
  }
  wiring.finish();
}

}  // namespace brink
