#include "plan/plan.h"

#include <algorithm>
#include <map>
#include <set>

#include "plan/partition.h"
#include "plan/plan_cache.h"
#include "plan/stages.h"
#include "plan/state_store.h"

namespace brink {
namespace {

// Deferred nodes make one stage, whose plan may defer nodes again. From this depth on they make two stages, so that a
// long chain of data-dependent shapes nests as deep as its logarithm.
constexpr size_t kHalvingDepth = 4;

/// A place in a runner's table of tensors. The first stays null; the inputs and the states come next.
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

/// Stages, and how tensors pass between them. States are extra arguments and results.
struct Plan final : Executable {
  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;

  size_t slot_count = 0;
  size_t state_count = 0;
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
    if (plan_->state_count > 0) {
      for (const Tensor& value : state_->fetch()) *slot++ = &value;
    }
    for (size_t i = 0; i < runners_.size(); ++i) run_stage(plan_->stages[i], *runners_[i]);

    for (size_t i = 0; i < results_.size(); ++i) {
      const Result& result = plan_->results[i];
      results_[i] = result.needs_copy ? &copies_[i].copy_of(*slots_[result.slot]) : slots_[result.slot];
    }
    if (plan_->state_count > 0) state_->commit(TensorRefs(results_).last(plan_->state_count));
    return TensorRefs(results_).first(results_.size() - plan_->state_count);
  }

 private:
  void run_stage(const Stage& stage, Runner& runner) {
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
    const std::vector<Piece> pieces = partition(graph_, placement_.depth < kHalvingDepth ? 1 : 2);
    const bool is_one_program = pieces.size() == 1 && pieces.front().kind == Piece::Kind::device;
    if (is_one_program && !graph_.states().empty() && placement_.targets[0].device->holds_state()) {
      return make_device_stage(std::move(graph_), placement_, 0);
    }

    for (const Port& port : graph_.inputs()) slot_of(port.value);
    for (const State& state : graph_.states()) slot_of(state.read);
    for (const Piece& piece : pieces) add_stage(piece);
    for (const Port& port : graph_.outputs()) add_result(port.value);
    for (const State& state : graph_.states()) add_result(state.write);
    plan_->state_count = graph_.states().size();
    plan_->slot_count = slots_.size();

    graph_ = {};  // The device is now the last owner of the weights that it packs.
    for (auto& [stage, graph] : uncompiled_) {
      plan_->stages[stage].executable = make_device_stage(std::move(graph), placement_, 0);
    }
    return std::move(plan_);
  }

 private:
  Slot slot_of(ValueId value) {
    const auto [entry, is_new] = slots_.emplace(value, slots_.size());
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
      uncompiled_.emplace_back(plan_->stages.size(), extract(graph_, piece));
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
  /// The values that have memory of their own, and are no result yet.
  std::set<ValueId> unshared_;
  /// The graphs of the device's stages, by stage.
  std::deque<std::pair<size_t, Graph>> uncompiled_;
};

}  // namespace

std::unique_ptr<Executable> make_plan(Graph graph, const Placement& placement) {
  return PlanBuilder(std::move(graph), placement).build();
}

}  // namespace brink
