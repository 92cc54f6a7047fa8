#include "execute/counters/observer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/movement/transpose.h"

namespace brink {
namespace {

Tensor in_layout(const Tensor& tensor, const Ints& permutation) {
  return permutation.empty() ? tensor : Op(ops::Transpose{permutation}).evaluate({&tensor, 1}).front();
}

std::shared_ptr<const Quantization> in_layout(std::shared_ptr<const Quantization> stored, const Ints& permutation) {
  if (!stored || permutation.empty() || stored->scales.size() == 1) return stored;
  auto moved = std::make_shared<Quantization>(*stored);
  moved->axis = inverse_permutation(permutation).at(stored->axis);
  return moved;
}

class ShowingProber final : public Prober {
 public:
  ShowingProber(std::span<const Probe> probes, std::span<const StepInfo> steps, std::string_view device,
                Observer& observer)
      : probes_(probes), steps_(steps), device_(device), observer_(&observer) {}

  void visit(size_t index, const Read& read, const Write& write) override {
    const Probe& probe = probes_[index];
    if (!observer_->wants_any(probe.names)) return;
    Tensor value(probe.type, probe.shape);
    if (value.size() > 0) read(value.data());
    const StepInfo* step = probe.step ? &steps_[*probe.step] : nullptr;
    const Tensor replacement = observer_->show(probe, value, step, device_, static_cast<bool>(write));
    if (replacement && replacement.size() > 0) write(replacement.data());
  }

 private:
  std::span<const Probe> probes_;
  std::span<const StepInfo> steps_;
  std::string_view device_;
  Observer* observer_;
};

/// All that a block does, as one step.
StepInfo whole_block(Execution& execution) {
  if (execution.steps().size() == 1) return execution.steps().front();
  StepInfo whole{.op = "Subgraph"};
  for (const StepInfo& step : execution.steps()) {
    whole.origins.insert(whole.origins.end(), step.origins.begin(), step.origins.end());
    if (is_float(step.precision) && size_of(step.precision) < size_of(whole.precision))
      whole.precision = step.precision;
  }
  return whole;
}

}  // namespace

bool Observer::wants_any(std::span<const SourceName> names) const {
  return std::any_of(names.begin(), names.end(), [&](const SourceName& source) { return wants(source.name); });
}

Tensor Observer::show(const Probe& probe, const Tensor& value, const StepInfo* step, std::string_view device,
                      bool can_replace) {
  Tensor replacement;
  bool is_alias = false;
  for (const auto& [name, permutation] : probe.names) {
    if (!wants(name)) continue;
    const Tensor shown = in_layout(value, permutation);
    const Tensor answer = see({name, shown, in_layout(probe.quantization, permutation), step, device, iterations_,
                               std::exchange(is_alias, true), can_replace});
    if (!answer || replacement) continue;
    if (!can_replace || answer.type() != shown.type() || answer.shape() != shown.shape()) {
      throw InternalError("'{}', {}, cannot be replaced by {}", name, shown, answer);
    }
    replacement = in_layout(answer, inverse_permutation(permutation));
  }
  return replacement;
}

void Observer::show_results(std::span<const Probe> probes, std::span<Tensor> results, const StepInfo& step,
                            std::string_view device) {
  for (size_t i = 0; i < probes.size(); ++i) {
    // A copy, since the result may be a view of memory that is used again.
    if (!wants_any(probes[i].names)) continue;
    if (const Tensor other = show(probes[i], results[i].clone(), &step, device, true)) results[i] = other.clone();
  }
}

void run_observed(Execution& execution, std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  std::span<const Probe> output_probes, std::string_view device, Observer& observer) {
  if (!execution.probes().empty()) {
    ShowingProber prober(execution.probes(), execution.steps(), device, observer);
    return execution.run_probed(inputs, outputs, prober);
  }
  execution.run(inputs, outputs, {});
  const StepInfo whole = whole_block(execution);
  ShowingProber prober(output_probes, {&whole, 1}, device, observer);
  for (size_t i = 0; i < output_probes.size(); ++i) {
    const size_t bytes = product(output_probes[i].shape) * size_of(output_probes[i].type);
    prober.visit(
        i, [&](std::byte* target) { std::memcpy(target, outputs[i], bytes); },
        [&](const std::byte* source) { std::memcpy(outputs[i], source, bytes); });
  }
}

}  // namespace brink
