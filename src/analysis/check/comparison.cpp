#include "analysis/check/comparison.h"

#include <algorithm>

namespace brink::checking {
namespace {

bool is_narrow_float(std::optional<ElementType> type) { return type && is_float(*type); }

/// Measures an undisturbed run, and so finds out which tensors the device stores, and how.
class FreeRun {
 public:
  FreeRun(const Trace& reference, const Pairing& pairing) : reference_(&reference), pairing_(&pairing) {}

  void see(const Key& key, const Stored& shown, const Observation* observation) {
    if (observation == nullptr || !observation->is_alias) measure_leader();
    const int showing = showings_[key]++;
    const auto expected = reference_->find(key);
    if (expected == reference_->end()) return;
    const Stored stored = with_scales_of(shown, expected->second.storage());
    const Rank rank{stored.storage() != with_scales_of(expected->second, stored.storage()).storage(),
                    pairing_->pairs.at(key.layer()).tested};
    if (leader_ && leader_->rank <= rank) return;
    const bool has_step = observation != nullptr && observation->step != nullptr;
    leader_ = {key,
               stored,
               rank,
               showing,
               observation != nullptr ? std::string(observation->device) : "",
               has_step ? observation->step->kernel : ""};
  }

  std::map<Key, Measurement> finish() {
    measure_leader();
    return std::move(found_);
  }

 private:
  /// Among the names of one tensor, the earliest layer leads, unless the reference stores only another as it is here.
  using Rank = std::pair<bool, size_t>;
  struct Sighting {
    Key key;
    Stored stored;
    Rank rank;
    int showing;
    std::string device;
    std::string kernel;
  };

  void measure_leader() {
    if (!leader_) return;
    const auto [key, stored, rank, showing, device, kernel] = *std::exchange(leader_, std::nullopt);
    const auto earlier = found_.find(key);
    if (earlier != found_.end() && earlier->second.storage.precision() >= stored.storage().precision()) return;
    const Stored expected = with_scales_of(reference_->at(key), stored.storage());
    const bool is_stored_coarsest = stored.precision() == stored.storage().precision();
    Measurement measurement{
        .storage = stored.storage(),
        .reference_storage = expected.storage(),
        .precision = stored.precision(),
        .reference_precision = expected.precision(),
        .narrowest_type = is_stored_coarsest ? stored.tensor.type() : *stored.computed_in,
        .is_computed_narrow = is_narrow_float(stored.computed_in) || is_narrow_float(expected.computed_in),
        .showing = showing,
        .device = device,
        .kernel = kernel,
        .accumulated = Tally::of(stored, expected)};
    // The transfer that narrows a result is not what computed it.
    if (earlier != found_.end() && !earlier->second.kernel.empty()) {
      measurement.device = earlier->second.device;
      measurement.kernel = earlier->second.kernel;
    }
    found_.insert_or_assign(key, std::move(measurement));
  }

  const Trace* reference_;
  const Pairing* pairing_;
  std::map<Key, int> showings_;
  std::optional<Sighting> leader_;
  std::map<Key, Measurement> found_;
};

class Comparer {
 public:
  Comparer(const Subject& tested, Yardstick& yardstick, const Pairing& pairing)
      : tested_(&tested),
        yardstick_(&yardstick),
        pairing_(&pairing),
        plain_(tested, false),
        free_(tested),
        fed_(tested) {}

  void step(size_t index, std::span<const Stored> given) {
    const std::vector<Stored> inputs = tested_->fitted(given);
    for (const Stored& input : inputs) {
      result_.input_peak = std::max(result_.input_peak, Tally::of(input, input).peak);
    }
    const Trace& reference = yardstick_->trace(index, given);
    measure_accumulated(inputs, reference);
    measure_own(inputs, reference);
    fed_.set_states(reference);
  }

  Comparison finish() { return std::move(result_); }

 private:
  void measure_accumulated(std::span<const Stored> inputs, const Trace& reference) {
    FreeRun run(reference, *pairing_);
    free_.run(inputs, [&](const Key& key, const Stored& stored, const Observation* observation) {
      if (key.role == Key::Role::tensor) run.see(key, stored, observation);
      return Tensor();
    });
    // A device may order its work otherwise to show its tensors, so the results are those of a run that shows none.
    plain_.run(inputs, [&](const Key& key, const Stored& stored, const Observation*) {
      run.see(key, stored, nullptr);
      return Tensor();
    });
    for (const auto& [key, measurement] : run.finish()) {
      const auto [layer, is_new] = result_.layers.emplace(key.layer(), measurement);
      if (!is_new) layer->second.accumulated.add(measurement.accumulated);
    }
  }

  /// The reference's tensors as the device stores them, where that loses something.
  Trace narrowed(const Trace& reference) const {
    Trace trace;
    for (const auto& [key, value] : reference) {
      const auto layer = result_.layers.find(key.layer());
      if (key.role != Key::Role::tensor || layer == result_.layers.end()) continue;
      const Storage& storage = layer->second.storage;
      const bool has_axis = storage.quantization && storage.quantization->scales.size() != 1;
      if (storage.precision() == Precision::full || storage == layer->second.reference_storage || has_axis) continue;
      trace[key] = stored_as(value, storage);
    }
    return trace;
  }

  /// A layer that reads rounded tensors is compared with the reference's layer on those same tensors. Otherwise one
  /// that is only sensitive, such as an ArgMax, would be blamed for the rounding before it.
  void measure_own(std::span<const Stored> inputs, const Trace& reference) {
    Trace fed = narrowed(reference);
    const bool is_lossy = !fed.empty();
    for (const auto& [key, value] : reference) {
      if (key.role == Key::Role::tensor && result_.layers.contains(key.layer())) fed.emplace(key, value);
    }
    const auto measure = [&](const Key& key, const Stored& stored, const Trace& expected) {
      const auto wanted = expected.find(key);
      if (wanted != expected.end()) result_.layers.at(key.layer()).own.add(Tally::of(stored, wanted->second));
    };

    Trace results;
    std::map<Key, int> showings;
    fed_.run(inputs, [&](const Key& key, const Stored& stored, const Observation* observation) {
      const auto layer = result_.layers.find(key.layer());
      if (layer == result_.layers.end() || showings[key]++ != layer->second.showing) return Tensor();
      if (is_lossy) {
        results.emplace(key, stored);
      } else {
        measure(key, stored, reference);
      }
      const auto found = fed.find(key);
      if (found == fed.end() || observation == nullptr) return Tensor();
      // Later layers read a view of an input as it is, so the reference's must too.
      if (!observation->can_replace) found->second = stored;
      const auto value = aligned(found->second, stored.tensor.shape());
      return value ? stored_as(*value, stored.storage()).tensor : Tensor();
    });
    if (!is_lossy) return;
    const std::optional<Trace> replayed = yardstick_->replay(fed);
    for (const auto& [key, stored] : results) measure(key, stored, replayed ? *replayed : reference);
  }

  const Subject* tested_;
  Yardstick* yardstick_;
  const Pairing* pairing_;
  Subject::Lane plain_;
  Subject::Lane free_;
  Subject::Lane fed_;
  Comparison result_;
};

}  // namespace

Comparison compare(const Subject& tested, Yardstick& yardstick, const Pairing& pairing, const Steps& steps) {
  Comparer comparer(tested, yardstick, pairing);
  for (size_t step = 0; step < steps.count; ++step) comparer.step(step, steps.inputs(step));
  return comparer.finish();
}

}  // namespace brink::checking
