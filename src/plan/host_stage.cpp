#include "base/numbers.h"
#include "graph/evaluate.h"
#include "graph/operators/control_flow.h"
#include "plan/loop.h"
#include "plan/observer.h"
#include "plan/plan_cache.h"
#include "plan/profile.h"
#include "plan/stages.h"

namespace brink {
namespace {

struct HostStage final : Executable {
  HostStage(Node host_node, StepInfo info) : node(std::move(host_node)), step(std::move(info)) {}

  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;
  bool may_alias() const override { return !node.op.is<ops::If>(); }

  Node node;
  StepInfo step;
  std::vector<Probe> probes;
  /// In the order of ops::bodies_of().
  std::vector<std::unique_ptr<Executable>> bodies;
};

class HostRunner final : public Runner {
 public:
  HostRunner(const HostStage& stage, const RunContext& context)
      : stage_(&stage), node_(&stage.node), profile_(context.profile), observer_(context.observer) {
    for (const auto& body : stage.bodies) bodies_.push_back(body->instantiate(context));
    if (profile_ == nullptr) return;
    step_ = profile_->add_steps({&stage.step, 1}, kHostName).front();
    for (const Graph* body : ops::bodies_of(node_->op)) body_keys_.push_back(profile_->add_body(*body, step_));
  }

  TensorRefs run(TensorRefs arguments) override {
    const TensorRefs results = compute(arguments);
    if (observer_ == nullptr) return results;
    std::vector<Tensor> shown = copies_of(results);
    observer_->show_results(stage_->probes, shown, stage_->step, kHostName);
    return keep(std::move(shown));
  }

 private:
  TensorRefs compute(TensorRefs arguments) {
    if (bodies_.empty()) {
      const StepTimer timer(profile_, step_);
      return keep(evaluate(*node_, copies_of(arguments)));
    }
    if (profile_ != nullptr) profile_->record(step_, 0);  // The steps of the bodies have the time.
    try {
      if (node_->op.is<ops::If>()) return run_body(real_at(*arguments.front(), 0) != 0 ? 0 : 1, arguments.subspan(1));
      const Observer::LoopScope loop(observer_);
      std::vector<const Tensor*> refs;
      const auto iterate = [&](std::span<const Tensor> inputs) {
        loop.begin_iteration();
        refs.clear();
        for (const Tensor& input : inputs) refs.push_back(&input);
        return copies_of(run_body(0, refs));
      };
      return keep(run_loop(*node_, copies_of(arguments), iterate));
    } catch (const Error& error) {
      throw with_context(error, describe(*node_));
    }
  }

  TensorRefs run_body(size_t index, TensorRefs arguments) {
    if (profile_ != nullptr) profile_->enter(body_keys_[index]);
    return bodies_[index]->run(arguments);
  }

  TensorRefs keep(std::vector<Tensor> results) {
    results_ = std::move(results);
    result_refs_ = refs_to(results_);
    return result_refs_;
  }

  const HostStage* stage_;
  const Node* node_;
  Profile* profile_;
  Observer* observer_;
  size_t step_ = 0;
  std::vector<std::unique_ptr<Runner>> bodies_;
  std::vector<size_t> body_keys_;
  std::vector<Tensor> results_;
  std::vector<const Tensor*> result_refs_;
};

std::unique_ptr<Runner> HostStage::instantiate(const RunContext& context) const {
  return std::make_unique<HostRunner>(*this, context);
}

/// The node's inputs from `first` on, where they are constants. Weights that a body gets as such can be packed.
std::vector<Tensor> constant_inputs(const Graph& graph, const Node& node, size_t first) {
  std::vector<Tensor> constants;
  for (size_t i = first; i < node.inputs.size(); ++i) constants.push_back(graph.fact(node.inputs[i]).constant);
  return constants;
}

}  // namespace

std::unique_ptr<Executable> make_host_stage(const Graph& graph, const Node& node, const Placement& placement) {
  auto stage = std::make_unique<HostStage>(node, evaluation_step(graph, node, "host"));
  stage->probes = result_probes(graph, node);
  if (const auto* branches = node.op.as<ops::If>()) {
    for (const ops::Body& body : {branches->then_body, branches->else_body}) {
      stage->bodies.push_back(make_plan_cache(body, placement.nested(), constant_inputs(graph, node, 1)));
    }
  } else if (const auto* loop = node.op.as<ops::Loop>()) {
    const size_t varying = 2 + loop->carried;
    std::vector<Tensor> constants = constant_inputs(graph, node, varying);
    constants.insert(constants.begin(), varying, Tensor());
    stage->bodies.push_back(make_plan_cache(loop->body, placement.nested(), std::move(constants)));
  }
  return stage;
}

}  // namespace brink
