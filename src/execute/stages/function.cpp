#include "base/threads/cancellation.h"
#include "execute/output_buffer.h"
#include "execute/stages/stages.h"
#include "execute/state_store.h"

namespace brink {
namespace {

/// Stages, and how tensors pass between them. The states that no block holds are extra arguments and results.
struct LoadedFunction final : Executable {
  struct Call {
    std::unique_ptr<Executable> stage;
    ValueIds arguments;
    ValueIds results;
  };

  struct Result {
    ValueId value;
    TensorType type;
    /// It is, or may share memory with, an argument, a constant or another result.
    bool needs_copy = false;
  };

  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;

  /// By value. Empty but for the constants.
  std::vector<Tensor> constants;
  /// The inputs, and then the states.
  ValueIds sources;
  /// Where those states are in the request's store.
  std::vector<size_t> states;
  std::vector<bool> is_in_place;
  std::vector<Call> calls;
  /// The outputs, and then the states' next values.
  std::vector<Result> results;
};

class FunctionRunner final : public Runner {
 public:
  FunctionRunner(const LoadedFunction& function, const RunContext& context)
      : function_(&function),
        state_(context.state),
        is_observed_(context.observer != nullptr),
        values_(refs_to(function.constants)),
        results_(function.results.size()) {
    for (const auto& [value, type, needs_copy] : function.results) {
      const bool is_known = needs_copy && type.shape.is_static();
      copies_.push_back(is_known ? OutputBuffer(type.element, type.shape.sizes()) : OutputBuffer());
    }
    for (const LoadedFunction::Call& call : function.calls) runners_.push_back(call.stage->instantiate(context));
  }

  TensorRefs run(TensorRefs arguments) override {
    if (function_->states.empty()) return run_stages(arguments);
    state_->shape_empty_states(arguments);
    try {
      return run_stages(arguments);
    } catch (...) {
      state_->journal().undo();
      throw;
    }
  }

 private:
  TensorRefs run_stages(TensorRefs arguments) {
    auto source = function_->sources.begin();
    for (const Tensor* argument : arguments) values_[source++->index] = argument;
    for (size_t i = 0; i < function_->states.size(); ++i) {
      const size_t index = function_->states[i];
      const bool stays = function_->is_in_place[i] && !is_observed_;
      values_[source++->index] = stays ? &state_->in_place(index).tensor() : &state_->fetch(index);
    }
    for (size_t i = 0; i < runners_.size(); ++i) run_stage(function_->calls[i], *runners_[i]);
    for (size_t i = 0; i < results_.size(); ++i) {
      const Tensor* value = values_[function_->results[i].value.index];
      results_[i] = function_->results[i].needs_copy ? &copies_[i].copy_of(*value) : value;
    }
    const size_t output_count = results_.size() - function_->states.size();
    throw_if_cancelled();  // The last kernel may have been the long one, and the state has not moved yet.
    if (!function_->states.empty()) state_->commit(function_->states, TensorRefs(results_).subspan(output_count));
    for (const auto& runner : runners_) runner->commit_state();
    return TensorRefs(results_).first(output_count);
  }

  void run_stage(const LoadedFunction::Call& call, Runner& runner) {
    throw_if_cancelled();
    arguments_.clear();
    for (const ValueId value : call.arguments) arguments_.push_back(value ? values_[value.index] : nullptr);
    const TensorRefs results = runner.run(arguments_);
    for (size_t i = 0; i < call.results.size(); ++i) values_[call.results[i].index] = results[i];
  }

  const LoadedFunction* function_;
  StateStore* state_;
  bool is_observed_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::vector<const Tensor*> values_;
  std::vector<const Tensor*> arguments_;
  std::vector<const Tensor*> results_;
  std::vector<OutputBuffer> copies_;
};

std::unique_ptr<Runner> LoadedFunction::instantiate(const RunContext& context) const {
  return std::make_unique<FunctionRunner>(*this, context);
}

}  // namespace

std::unique_ptr<Executable> make_function(const Function& function, std::vector<std::unique_ptr<Executable>> stages) {
  auto loaded = std::make_unique<LoadedFunction>();
  for (const ValueInfo& value : function.values) loaded->constants.push_back(value.fact.constant);
  // By value: whether it has memory of its own, and is no result yet.
  std::vector<bool> is_unshared(function.values.size());
  for (size_t i = 0; i < stages.size(); ++i) {
    const Stage& stage = function.stages[i];
    for (const ValueId result : stage.results) is_unshared[result.index] = !stages[i]->may_alias();
    loaded->calls.push_back({std::move(stages[i]), stage.arguments, stage.results});
  }
  for (const ValueId value : function.handed_on) is_unshared[value.index] = true;
  loaded->sources = function.inputs;
  ValueIds results = function.outputs;
  for (const auto& [index, read, write, is_in_place] : function.states) {
    loaded->is_in_place.push_back(is_in_place);
    loaded->states.push_back(index);
    loaded->sources.push_back(read);
    results.push_back(write);
  }
  for (const ValueId value : results) {
    loaded->results.push_back({value, function.fact(value).type, !is_unshared[value.index]});
    is_unshared[value.index] = false;
  }
  return loaded;
}

}  // namespace brink
