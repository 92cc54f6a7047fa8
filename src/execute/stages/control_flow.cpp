#include "base/numbers.h"
#include "execute/output_buffer.h"
#include "execute/stages/host_step.h"
#include "ops/core/loop_control.h"

namespace brink {
namespace {

struct ControlFlowStage final : Executable {
  ControlFlowStage(const Function& function, const Stage& stage, std::vector<LoadedBody> loaded)
      : bodies(std::move(loaded)), step(function, stage, bodies.size() == 2 ? "If" : "Loop", "host") {
    name = stage.origins.empty() ? format("a {} node", step.info.op) : describe(stage.origins.front());
    if (const auto* work = std::get_if<Stage::Loop>(&stage.work)) loop = {{}, work->carried, work->part_shapes};
  }

  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;
  bool may_alias() const override { return loop.has_value(); }

  std::vector<LoadedBody> bodies;
  HostStep step;
  std::string name;
  std::optional<Stage::Loop> loop;
};

/// What If and Loop share. A body gets its working memory when it is first entered.
class ControlFlowRunner : public Runner {
 public:
  ControlFlowRunner(const ControlFlowStage& stage, const RunContext& context)
      : stage_(&stage), context_(context), key_(stage.step.key_in(context.profile)), bodies_(stage.bodies.size()) {
    if (context.profile == nullptr) return;
    for (const LoadedBody& body : stage.bodies)
      body_keys_.push_back(context.profile->add_body(body.source_nodes, key_));
  }

  TensorRefs run(TensorRefs arguments) final {
    // The steps of the bodies have the time.
    if (context_.profile != nullptr) context_.profile->record(key_, stage_->step.info, 0);
    TensorRefs results;
    try {
      results = compute(arguments);
    } catch (const Error& error) {
      throw with_context(error, stage_->name);
    }
    return shown_.shown(results, stage_->step, context_.observer);
  }

 protected:
  virtual TensorRefs compute(TensorRefs arguments) = 0;

  const ControlFlowStage& stage() const { return *stage_; }
  Observer* observer() const { return context_.observer; }

  TensorRefs run_body(size_t index, TensorRefs arguments) {
    if (context_.profile != nullptr) context_.profile->enter(body_keys_[index]);
    if (!bodies_[index]) bodies_[index] = stage_->bodies[index].executable->instantiate(context_);
    return bodies_[index]->run(arguments);
  }

 private:
  const ControlFlowStage* stage_;
  RunContext context_;
  size_t key_;
  std::vector<std::unique_ptr<Runner>> bodies_;
  std::vector<size_t> body_keys_;
  HeldResults shown_;
};

class IfRunner final : public ControlFlowRunner {
 public:
  using ControlFlowRunner::ControlFlowRunner;

 private:
  TensorRefs compute(TensorRefs arguments) override {
    return run_body(ops::is_true(*arguments.front()) ? 0 : 1, arguments.subspan(1));
  }
};

/// Gathers one output of every iteration along a new first axis. Its memory serves every run of the loop.
class PartStack {
 public:
  void clear() { shape_ = {0}; }

  /// `expected` is the number of iterations, or 1 if that is not known.
  void push(const Tensor& part, int64_t expected) {
    if (shape_[0] == 0) shape_.insert(shape_.end(), part.shape().begin(), part.shape().end());
    ops::require_stackable(part, std::span(shape_).subspan(1));
    const int64_t used = shape_[0] * part.size();
    if (!block_ || used + part.size() > block_.size()) {
      // What stays untouched of it takes no memory.
      Tensor larger(part.type(), {checked_multiply(std::max(expected, 2 * shape_[0]), part.size())});
      std::copy_n(block_.data(), used * size_of(part.type()), larger.data());
      block_ = std::move(larger);
    }
    std::copy_n(part.data(), part.size_bytes(), block_.data() + used * size_of(part.type()));
    ++shape_[0];
  }

  const Tensor& result(ElementType type, std::span<const Stage::Loop::Size> part_shape, TensorRefs arguments) {
    if (shape_[0] == 0) {
      for (const auto& [fixed, argument, axis] : part_shape) {
        shape_.push_back(argument ? arguments[*argument]->shape().at(axis) : fixed);
      }
      if (!block_) block_ = Tensor(type, {0});
    }
    wrap_again(result_, block_, shape_);
    return result_;
  }

 private:
  Ints shape_;
  Tensor block_;
  Tensor result_;
};

class LoopRunner final : public ControlFlowRunner {
 public:
  LoopRunner(const ControlFlowStage& stage, const RunContext& context)
      : ControlFlowRunner(stage, context),
        loop_(&stage.loop.value()),
        carried_(loop_->carried),
        stacks_(loop_->part_shapes.size()),
        results_(carried_.size() + stacks_.size()) {}

 private:
  static constexpr size_t kFirstCarried = 2;

  TensorRefs compute(TensorRefs arguments) override {
    // A body's results share no memory with its arguments, so one counter serves all iterations.
    body_arguments_.assign(arguments.begin(), arguments.end());
    body_arguments_.resize(std::max(arguments.size(), kFirstCarried));
    int64_t largest = 0;
    for (const Tensor* argument : arguments) largest = std::max(largest, argument != nullptr ? argument->size() : 0);
    ops::LoopControl control(body_arguments_[0], body_arguments_[1], largest);
    body_arguments_[0] = &iteration_;
    body_arguments_[1] = &true_;
    for (Tensor& value : carried_) release(value);
    for (PartStack& stack : stacks_) stack.clear();

    const Observer::LoopScope scope(observer());
    while (control.next()) {
      scope.begin_iteration();
      iteration_.values<int64_t>()[0] = control.iteration();
      const TensorRefs results = run_body(0, body_arguments_);
      control.set_condition(*results[0]);
      // While these are held, the next iteration writes to its buffers' other halves.
      for (size_t i = 0; i < carried_.size(); ++i)
        body_arguments_[kFirstCarried + i] = &(carried_[i] = *results[1 + i]);
      for (size_t i = 0; i < stacks_.size(); ++i)
        stacks_[i].push(*results[1 + carried_.size() + i], control.expected());
    }
    std::copy_n(body_arguments_.begin() + kFirstCarried, carried_.size(), results_.begin());
    for (size_t i = 0; i < stacks_.size(); ++i) {
      const size_t output = carried_.size() + i;
      results_[output] = &stacks_[i].result(stage().step.probes[output].type, loop_->part_shapes[i], arguments);
    }
    return results_;
  }

  const Stage::Loop* loop_;
  Tensor iteration_{ElementType::i64, {}};
  Tensor true_ = filled(ElementType::boolean, {}, 1);
  std::vector<const Tensor*> body_arguments_;
  std::vector<Tensor> carried_;
  std::vector<PartStack> stacks_;
  std::vector<const Tensor*> results_;
};

std::unique_ptr<Runner> ControlFlowStage::instantiate(const RunContext& context) const {
  if (loop) return std::make_unique<LoopRunner>(*this, context);
  return std::make_unique<IfRunner>(*this, context);
}

}  // namespace

std::unique_ptr<Executable> make_control_flow_stage(const Function& function, const Stage& stage,
                                                    std::vector<LoadedBody> bodies) {
  return std::make_unique<ControlFlowStage>(function, stage, std::move(bodies));
}

}  // namespace brink
