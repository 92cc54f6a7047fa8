#include "devices/reference/reference.h"

#include "base/numbers.h"
#include "base/threads/cancellation.h"
#include "compile/graph_steps.h"
#include "devices/reference/loop.h"
#include "execute/counters/observer.h"
#include "execute/counters/profile.h"
#include "execute/state_store.h"
#include "graph/evaluate.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"

namespace brink {
namespace {

/// Evaluates one graph and its bodies, timing each node if there is a profile and showing it if there is an observer.
class Interpreter {
 public:
  Interpreter(const Graph& graph, const RunContext& context)
      : graph_(&graph), profile_(context.profile), observer_(context.observer) {
    if (profile_ == nullptr && observer_ == nullptr) return;
    std::vector<StepInfo> infos;
    for (const Node& node : graph.nodes()) infos.push_back(evaluation_step(graph, node, "reference"));
    const std::vector<size_t> keys =
        profile_ != nullptr ? profile_->add_steps(infos, kReferenceName) : std::vector<size_t>(infos.size());
    for (const Node& node : graph.nodes()) {
      Step& step = steps_.emplace_back(Step{keys[steps_.size()], infos[steps_.size()], result_probes(graph, node)});
      for (const Graph* body : ops::bodies_of(node.op)) {
        Interpreter& inner = step.bodies.emplace_back(*body, context);
        if (profile_ != nullptr) inner.body_key_ = profile_->add_body(source_node_names(*body), step.key);
      }
    }
  }

  std::vector<Tensor> run(std::span<const Tensor> arguments) const {
    if (profile_ == nullptr && observer_ == nullptr) return evaluate(*graph_, arguments);
    if (body_key_) profile_->enter(*body_key_);
    auto step = steps_.begin();
    return evaluate(*graph_, arguments, [&](const Node& node, std::span<const Tensor> inputs) {
      std::vector<Tensor> results = run_node(node, *step, inputs);
      if (observer_ != nullptr) observer_->show_results(step->probes, results, step->info, kReferenceName);
      ++step;
      return results;
    });
  }

 private:
  struct Step {
    size_t key = 0;
    StepInfo info;
    std::vector<Probe> probes;
    std::vector<Interpreter> bodies = {};
  };

  std::vector<Tensor> run_node(const Node& node, const Step& step, std::span<const Tensor> inputs) const {
    if (step.bodies.empty()) {
      const StepTimer timer(profile_, step.key, step.info);
      return evaluate(node, inputs);
    }
    if (profile_ != nullptr) profile_->record(step.key, step.info, 0);  // The nodes of the bodies have the time.
    try {
      if (node.op.is<ops::Loop>()) {
        const Observer::LoopScope loop(observer_);
        return run_loop(node, inputs, [&](std::span<const Tensor> arguments) {
          loop.begin_iteration();
          return step.bodies[0].run(arguments);
        });
      }
      return step.bodies[real_at(inputs.front(), 0) != 0 ? 0 : 1].run(inputs.subspan(1));
    } catch (const Error& error) {
      throw with_context(error, describe(node));
    }
  }

  const Graph* graph_;
  Profile* profile_;
  Observer* observer_;
  std::optional<size_t> body_key_;
  std::vector<Step> steps_;
};

class ReferenceRunner final : public Runner {
 public:
  ReferenceRunner(const Graph& graph, const RunContext& context)
      : interpreter_(graph, context), state_(context.state), output_count_(graph.outputs().size()) {}

  TensorRefs run(TensorRefs arguments) override {
    std::vector<Tensor> values = copies_of(arguments);
    state_->shape_empty_states(arguments);
    for (size_t index = 0; index < state_->specs().size(); ++index) values.push_back(state_->fetch(index));
    results_ = interpreter_.run(values);
    for (Tensor& result : results_) result = result.clone();  // It may be an input or a weight.
    result_refs_ = refs_to(results_);
    throw_if_cancelled();
    state_->commit(TensorRefs(result_refs_).subspan(output_count_));
    return TensorRefs(result_refs_).first(output_count_);
  }

 private:
  Interpreter interpreter_;
  StateStore* state_;
  size_t output_count_;
  std::vector<Tensor> results_;
  std::vector<const Tensor*> result_refs_;
};

class ReferenceExecutable final : public Executable {
 public:
  explicit ReferenceExecutable(Graph graph) : graph_(std::move(graph)) {}

  std::unique_ptr<Runner> instantiate(const RunContext& context) const override {
    return std::make_unique<ReferenceRunner>(graph_, context);
  }

 private:
  Graph graph_;
};

}  // namespace

std::unique_ptr<Executable> make_reference_executable(Graph graph) {
  ops::refuse(ops::unsupported_nodes(graph));
  return std::make_unique<ReferenceExecutable>(std::move(graph));
}

}  // namespace brink
