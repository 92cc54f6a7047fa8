#include "analysis/check/yardstick.h"

#include <utility>

namespace brink::checking {

const Trace& LiveYardstick::trace(size_t step, std::span<const Stored> inputs) {
  // A single sample need not run again when a check looks inside a step.
  if (std::exchange(step_, step) == step) return trace_;
  states_ = std::exchange(trace_, {});
  std::erase_if(states_, [&](const auto& entry) { return step == 0 || entry.first.role != Key::Role::state; });
  if (step == 0) free_.emplace(subject_);

  std::vector<Stored> ours;
  for (const size_t source : pairing_->input_sources) ours.push_back(inputs[source]);
  inputs_ = subject_.fitted(ours);
  return trace_ = free_->trace(inputs_);
}

std::optional<Trace> LiveYardstick::replay(const Trace& fed) {
  const auto as_fed = [&](const Key& key, const Stored& own) {
    const auto found = fed.find(key);
    const auto value = found != fed.end() ? aligned(found->second, own.tensor.shape()) : std::nullopt;
    return value ? stored_as(*value, own.storage()).tensor : Tensor();
  };
  Trace expected;
  std::vector<Stored> inputs = inputs_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const SharedName* shared = subject_.shared_name(Key::Role::tensor, subject_.compiled().inputs()[i].name);
    if (shared == nullptr) continue;
    const Key key{Key::Role::tensor, shared->name};
    expected[key] = inputs[i];
    if (const Tensor other = as_fed(key, inputs[i])) inputs[i].tensor = other;
  }

  if (!fed_ || step_ == 0) fed_.emplace(subject_);
  fed_->set_states(states_);
  fed_->run(inputs, [&](const Key& key, const Stored& stored, const Observation*) {
    const auto traced = trace_.find(key);
    const bool counts = traced != trace_.end() && traced->second.storage() == stored.storage();
    return counts && expected.emplace(key, stored).second ? as_fed(key, stored) : Tensor();
  });
  return expected;
}

}  // namespace brink::checking
