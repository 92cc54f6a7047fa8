#include "execute/stages/host_step.h"

namespace brink {
namespace {

/// The tensors of one call, as the values of a node: the inputs, and then the outputs.
struct CallFacts {
  const Fact& fact(ValueId id) const { return facts[id.index]; }

  std::vector<Fact> facts;
};

struct HostStage final : Executable {
  HostStage(const Function& function, const Stage& stage, const Stage::OnHost& work, ThreadPool* pool)
      : node{work.op, {}, {}, stage.origins},
        kernel(work.kernel),
        threads(pool),
        step(function, stage, work.op.name(), kernel ? kernel->name() : "host") {
    std::int32_t next = 0;
    for (const ValueId argument : stage.arguments) node.inputs.push_back(argument ? ValueId{next++} : ValueId{});
    for (size_t i = 0; i < stage.results.size(); ++i) node.outputs.push_back({next++});
  }

  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;
  bool may_alias() const override { return true; }

  /// Its values are those of CallFacts.
  Node node;
  std::shared_ptr<const ops::HostKernel> kernel;
  ThreadPool* threads;
  HostStep step;
};

class HostRunner final : public Runner {
 public:
  HostRunner(const HostStage& stage, const RunContext& context)
      : stage_(&stage), profile_(context.profile), observer_(context.observer), key_(stage.step.key_in(profile_)) {}

  TensorRefs run(TensorRefs arguments) override {
    const std::vector<Tensor> inputs = copies_of(arguments);
    const auto start = profile_ != nullptr ? Clock::now() : Clock::time_point();
    std::vector<Tensor> results = stage_->kernel ? call_kernel(inputs) : evaluate(stage_->node, inputs);
    if (profile_ != nullptr) {
      const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      CallFacts call = facts_of(inputs);
      for (const Tensor& result : results) call.facts.push_back({type_of(result)});
      profile_->record(key_, step_of(call, stage_->node, ""), seconds);
    }
    return results_.shown(results_.keep(std::move(results)), stage_->step, observer_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static CallFacts facts_of(const std::vector<Tensor>& inputs) {
    CallFacts call;
    for (const Tensor& input : inputs) {
      if (input) call.facts.push_back(Fact::of(input));
    }
    return call;
  }

  /// As the operator's evaluate() does, but with threads.
  std::vector<Tensor> call_kernel(const std::vector<Tensor>& inputs) const {
    const Node& node = stage_->node;
    try {
      const CallFacts call = facts_of(inputs);
      std::vector<Tensor> outputs;
      for (const Fact& fact : node.op.infer(FactTable(call).inputs(node))) {
        outputs.push_back(fact.type.shape.is_static() ? Tensor(fact.type.element, fact.type.shape.sizes()) : Tensor());
      }
      stage_->kernel->compute(inputs, outputs, stage_->threads);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const ElementType type = stage_->step.probes[i].type;
        if (outputs.at(i).type() == type) continue;
        throw InvalidModel("its output {} was inferred to be {}, but is computed as {}", i, type, outputs[i]);
      }
      return outputs;
    } catch (const Error& error) {
      throw with_context(error, describe(node));
    }
  }

  const HostStage* stage_;
  Profile* profile_;
  Observer* observer_;
  size_t key_;
  HeldResults results_;
};

std::unique_ptr<Runner> HostStage::instantiate(const RunContext& context) const {
  return std::make_unique<HostRunner>(*this, context);
}

}  // namespace

std::unique_ptr<Executable> make_host_stage(const Function& function, const Stage& stage, ThreadPool* threads) {
  return std::make_unique<HostStage>(function, stage, std::get<Stage::OnHost>(stage.work), threads);
}

}  // namespace brink
