#include "plan/plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/threads/cancellation.h"
#include "plan/partition.h"
#include "plan/plan_cache.h"
#include "plan/stages.h"
#include "plan/state_store.h"

namespace brink {
namespace {

/// A place in a runner's table of tensors. The first stays null; the inputs and Plan::states come next.
using Slot = size_t;
using Slots = std::vector<Slot>;

struct Stage {
  std::unique_ptr<Executable> executable;
  Slots arguments;
  Slots results;
};

struct Result {
  Slot slot = 0;
  TensorType type;
  /// It is, or may share memory with, an argument, a constant or another result.
  bool needs_copy = false;
};

/// Stages, and how tensors pass between them. The states that no device holds are extra arguments and results.
struct Plan final : Executable {
  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;

  size_t slot_count = 0;
  /// The indices of those states.
  std::vector<size_t> states;
  std::vector<std::pair<Slot, Tensor>> constants;
  std::vector<Stage> stages;
  std::vector<Result> results;
};

class PlanRunner final : public Runner {
 public:
  PlanRunner(const Plan& plan, const RunContext& context)
      : plan_(&plan), state_(context.state), slots_(plan.slot_count), results_(plan.results.size()) {
    for (const auto& [slot, type, needs_copy] : plan.results) {
      const bool is_known = needs_copy && type.shape.is_static();
      copies_.push_back(is_known ? OutputBuffer(type.element, type.shape.sizes()) : OutputBuffer());
    }
    for (const auto& [slot, tensor] : plan.constants) slots_[slot] = &tensor;
    for (const Stage& stage : plan.stages) runners_.push_back(stage.executable->instantiate(context));
  }

  TensorRefs run(TensorRefs arguments) override {
    auto slot = std::copy(arguments.begin(), arguments.end(), slots_.begin() + 1);
    for (const size_t index : plan_->states) *slot++ = &state_->fetch(index);
    for (size_t i = 0; i < runners_.size(); ++i) run_stage(plan_->stages[i], *runners_[i]);

    for (size_t i = 0; i < results_.size(); ++i) {
      const Result& result = plan_->results[i];
      results_[i] = result.needs_copy ? &copies_[i].copy_of(*slots_[result.slot]) : slots_[result.slot];
    }
    const size_t output_count = results_.size() - plan_->states.size();
    throw_if_cancelled();  // The last kernel may have been the long one, and the state has not moved yet.
    if (!plan_->states.empty()) state_->commit(plan_->states, TensorRefs(results_).subspan(output_count));
    for (const auto& runner : runners_) runner->commit_state();
    return TensorRefs(results_).first(output_count);
  }

 private:
  void run_stage(const Stage& stage, Runner& runner) {
    throw_if_cancelled();
    arguments_.clear();
    for (const Slot slot : stage.arguments) arguments_.push_back(slots_[slot]);
    const TensorRefs results = runner.run(arguments_);
    for (size_t i = 0; i < stage.results.size(); ++i) slots_[stage.results[i]] = results[i];
  }

  const Plan* plan_;
  StateStore* state_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::vector<const Tensor*> slots_;
  std::vector<const Tensor*> arguments_;
  std::vector<const Tensor*> results_;
  std::vector<OutputBuffer> copies_;
};

std::unique_ptr<Runner> Plan::instantiate(const RunContext& context) const {
  return std::make_unique<PlanRunner>(*this, context);
}

class PlanBuilder {
 public:
  PlanBuilder(Graph graph, Placement placement) : graph_(std::move(graph)), placement_(std::move(placement)) {}

  std::unique_ptr<Executable> build() {
    const std::vector<Piece> pieces = partition(graph_, placement_);
    for (const Port& port : graph_.inputs()) slot_of(port.value);
    const bool is_one_program = pieces.size() == 1 && pieces.front().kind == Piece::Kind::device;
    if (is_one_program && !graph_.states().empty() && placement_.targets[pieces.front().target].device->holds_state()) {
      add_whole_graph(pieces.front().target);
    } else {
      add_pieces(pieces);
    }
    plan_->slot_count = slot_count_;

    graph_ = {};  // The devices are now the last owners of the weights that they pack.
    for (auto& [stage, graph, target, states] : uncompiled_) {
      plan_->stages[stage].executable = make_device_stage(std::move(graph), placement_.targets[target], states);
    }
    return std::move(plan_);
  }

 private:
  struct Uncompiled {
    size_t stage;
    Graph graph;
    size_t target;
    std::vector<size_t> states;
  };

  /// So the device also holds the states that only hand a value on.
  void add_whole_graph(size_t target) {
    Stage& stage = plan_->stages.emplace_back();
    for (const Port& port : graph_.inputs()) stage.arguments.push_back(slot_of(port.value));
    for (const Port& port : graph_.outputs()) {
      stage.results.push_back(slot_count_++);
      plan_->results.push_back({stage.results.back(), graph_.fact(port.value).type});
    }
    std::vector<size_t> states(graph_.states().size());
    std::iota(states.begin(), states.end(), 0);
    uncompiled_.push_back({0, std::move(graph_), target, std::move(states)});
  }

  void add_pieces(std::span<const Piece> pieces) {
    std::set<size_t> held;
    for (const Piece& piece : pieces) held.insert(piece.states.begin(), piece.states.end());
    for (size_t index = 0; index < graph_.states().size(); ++index) {
      if (held.contains(index)) continue;
      plan_->states.push_back(index);
      slot_of(graph_.states()[index].read);
    }
    for (const Piece& piece : pieces) add_stage(piece);
    for (const Port& port : graph_.outputs()) add_result(port.value);
    for (const size_t index : plan_->states) add_result(graph_.states()[index].write);
  }

  Slot slot_of(ValueId value) {
    const auto [entry, is_new] = slots_.emplace(value, slot_count_);
    if (is_new) ++slot_count_;
    if (is_new && graph_.constant(value) != nullptr) {
      plan_->constants.emplace_back(entry->second, *graph_.constant(value));
    }
    return entry->second;
  }

  void add_stage(const Piece& piece) {
    Stage stage;
    const bool on_host = piece.kind == Piece::Kind::host;
    if (on_host) {
      stage.executable = make_host_stage(graph_, *piece.nodes.front(), placement_);
    } else if (piece.kind == Piece::Kind::deferred) {
      stage.executable = make_plan_cache(std::make_shared<const Graph>(extract(graph_, piece)), placement_.nested());
    } else {
      uncompiled_.push_back({plan_->stages.size(), extract(graph_, piece), piece.target, piece.states});
    }
    for (const ValueId input : on_host ? piece.nodes.front()->inputs : piece.inputs) {
      stage.arguments.push_back(slot_of(input));
    }
    for (const ValueId output : on_host ? piece.nodes.front()->outputs : piece.outputs) {
      stage.results.push_back(slot_of(output));
      if (!on_host || !stage.executable->may_alias()) unshared_.insert(output);
    }
    plan_->stages.push_back(std::move(stage));
  }

  void add_result(ValueId value) {
    plan_->results.push_back({slot_of(value), graph_.fact(value).type, unshared_.erase(value) == 0});
  }

  Graph graph_;
  Placement placement_;
  std::unique_ptr<Plan> plan_ = std::make_unique<Plan>();
  std::map<ValueId, Slot> slots_{{ValueId{}, 0}};
  size_t slot_count_ = 1;
  /// The values that have memory of their own, and are no result yet.
  std::set<ValueId> unshared_;
  std::deque<Uncompiled> uncompiled_;
};

}  // namespace

std::unique_ptr<Executable> make_plan(Graph graph, const Placement& placement) {
  return PlanBuilder(std::move(graph), placement).build();
}

}  // namespace brink
