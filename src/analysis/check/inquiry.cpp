#include "analysis/check/inquiry.h"

#include <algorithm>
#include <cmath>

#include "api/in_file.h"
#include "api/model_access.h"
#include "api/request_access.h"

namespace brink::checking {
namespace {

class Inquiry {
 public:
  Inquiry(const CheckSide& side, const Topology& topology, const Opponent& opponent, const Steps& steps,
          const CheckOptions& options)
      : side_(&side),
        opponent_(&opponent),
        steps_(&steps),
        case_{topology, opponent.topology, opponent.pairing, options},
        requested_(requested_units(side, topology, options)) {
    for (const auto& [key, pair] : case_.pairing.pairs) {
      if (key.role == Key::Role::tensor) keys_.emplace(*topology.entries[pair.tested].unit, key);
    }
  }

  CheckResult run(const Subject& subject) {
    result_ = {subject.title(), opponent_->title, {}, subject.compiled().notices(), case_.pairing.warnings};
    const Comparison comparison = compare(subject, opponent_->yardstick, case_.pairing, *steps_);
    findings_ = judge(case_, comparison);
    if (findings_.empty()) throw InvalidArgument("the run gave no tensor that {} has too", opponent_->title);
    if (!subject.is_unfused() || opponent_->unfused) look_inside(*side_);
    // No output can keep a tensor of a body from fusion. A fault of the model shows on any device, though.
    if (opponent_->may_differ && !subject.is_unfused()) {
      look_inside(on_reference_device(*side_));
    }
    judge_drift(case_, comparison, findings_);
    drop_repeated_outputs();
    warn();
    list();
    return std::move(result_);
  }

 private:
  bool is_asked_for(size_t unit) const { return case_.options.inside_every_step || requested_.contains(unit); }

  /// The layers inside a step that are worth a look, that both models have, and that have had none yet.
  std::vector<Key> unseen_inside(const Finding& step) const {
    std::vector<Key> keys;
    for (const size_t unit : step.segment.hidden) {
      const auto key = keys_.find(unit);
      const bool is_wanted = step.is_bad() || step.has_other_weights || is_asked_for(unit);
      if (is_wanted && key != keys_.end() && !findings_.contains(key->second)) keys.push_back(key->second);
    }
    return keys;
  }

  /// Compares again with those layers kept from fusion, and takes from that run only what concerns their steps.
  void look_inside(const CheckSide& side) {
    std::map<Key, std::vector<Key>> inside;
    std::set<ValueId> exposed;
    std::vector<size_t> reference_entries;
    const bool is_own_device = &side == side_;
    for (const auto& [key, step] : findings_) {
      if (!is_own_device && !step.is_bad() && !step.has_other_weights) continue;
      for (const Key& inner : unseen_inside(step)) {
        const Pairing::Pair& pair = case_.pairing.pairs.at(inner);
        const ValueId value = case_.tested.entries[pair.tested].value;
        if (is_own_device ? !value : value && !step.is_bad()) continue;
        if (is_own_device) exposed.insert(value);
        inside[key].push_back(inner);
        reference_entries.push_back(pair.reference);
      }
      if (!inside.contains(key)) continue;
      // Taken from its step, the last layer might fuse with the next one.
      const Pairing::Pair& own = case_.pairing.pairs.at(key);
      const ValueId value = case_.tested.entries[own.tested].value;
      if (is_own_device && value) exposed.insert(value);
      reference_entries.push_back(own.reference);
    }
    if (inside.empty()) return;
    try {
      const Subject unfused(side, case_.pairing.tested_names, exposed);
      const auto own_yardstick = opponent_->unfused ? opponent_->unfused(reference_entries) : nullptr;
      Yardstick& yardstick = own_yardstick ? *own_yardstick : opponent_->yardstick;
      const Findings parts = judge(case_, compare(unfused, yardstick, case_.pairing, *steps_));
      for (const auto& [step, inner] : inside) take_parts(step, inner, parts, is_own_device);
    } catch (const Error& error) {
      result_.warnings.push_back(format("the fused steps could not be taken apart: {}", error.what()));
    }
  }

  void take_parts(const Key& key, const std::vector<Key>& inner, const Findings& parts, bool is_own_device) {
    Finding& step = findings_.at(key);
    const auto is_bad = [&](const Key& part) { return parts.contains(part) && parts.at(part).is_bad(); };
    const bool has_bad_part = std::any_of(inner.begin(), inner.end(), is_bad);
    const bool is_asked = std::any_of(step.segment.hidden.begin(), step.segment.hidden.end(),
                                      [&](size_t unit) { return is_asked_for(unit); });
    if (!has_bad_part && !(is_own_device && (step.is_bad() || is_asked))) return;
    bool is_apart = false;
    for (const Key& part : inner) {
      if (!parts.contains(part)) continue;
      const auto [added, is_new] = findings_.emplace(part, parts.at(part));
      if (is_new) added->second.layer.inside = key.name;
      is_apart = true;
    }
    if (!is_apart || !parts.contains(key)) return;

    const Finding& last = parts.at(key);
    if (step.is_bad() && !has_bad_part && !last.is_bad()) {
      step.layer.fault = CheckedLayer::Fault::fusion;
      step.layer.reason += ", but only while it is fused: each of its layers is right alone";
    } else if (has_bad_part || step.is_bad()) {
      step.layer.own = last.layer.own;
      step.layer.fault = last.layer.fault;
      step.layer.reason = last.layer.reason;
    }
    step.segment = last.segment;
    step.reference_covers = last.reference_covers;
  }

  /// An output and the tensor that it is copied from are one layer to the user.
  void drop_repeated_outputs() {
    for (auto output = findings_.begin(); output != findings_.end();) {
      const auto tensor = findings_.find({Key::Role::tensor, output->first.name});
      if (output->first.role != Key::Role::output || tensor == findings_.end()) {
        ++output;
        continue;
      }
      CheckedLayer& layer = tensor->second.layer;
      const CheckedLayer& copy = output->second.layer;
      if (output->second.is_bad() && !tensor->second.is_bad()) {
        layer.accumulated = copy.accumulated;
        layer.own = copy.own;
        layer.fault = copy.fault;
        layer.reason = copy.reason;
      }
      output = findings_.erase(output);
    }
  }

  std::vector<const Findings::value_type*> in_order() const {
    std::vector<const Findings::value_type*> order;
    for (const auto& entry : findings_) order.push_back(&entry);
    std::stable_sort(order.begin(), order.end(), [](const auto* a, const auto* b) {
      return std::pair(a->first.role == Key::Role::state, a->second.entry) <
             std::pair(b->first.role == Key::Role::state, b->second.entry);
    });
    return order;
  }

  /// A converter or a dump may have left no tensor between several layers, and the last one then takes the blame.
  void warn_of_merged_layers(const std::string& name, const Finding& finding) {
    std::vector<std::string> nodes;
    for (const Origin& origin : case_.reference.has_nodes ? finding.reference_covers : finding.segment.covers) {
      if (!origin.name.empty() && std::ranges::count(nodes, origin.name) == 0) nodes.push_back(origin.name);
    }
    if (nodes.size() < 2 || finding.layer.fault == CheckedLayer::Fault::fusion) return;
    result_.warnings.push_back(
        format("the fault at '{}' may be in any of the nodes {}: the two sides share no tensor between them", name,
               quoted_list(nodes)));
  }

  void warn() {
    const auto order = in_order();
    const auto warn_of_first = [&](std::string_view pattern, const std::function<int64_t(const Finding&)>& count) {
      const auto has_any = [&](const auto* entry) { return count(entry->second) > 0; };
      const auto first = std::find_if(order.begin(), order.end(), has_any);
      if (first == order.end()) return;
      result_.warnings.push_back(
          format(pattern, (*first)->first.name, count((*first)->second), std::count_if(first, order.end(), has_any)));
    };
    warn_of_first("the reference itself has NaN from '{}' on, which hides errors: {} values there, in {} layers in all",
                  [](const Finding& finding) { return finding.layer.reference_values.nans; });
    warn_of_first("the reference itself has infinities from '{}' on: {} values there, in {} layers in all",
                  [](const Finding& finding) { return finding.layer.reference_values.infinities; });
    warn_of_first("'{}' is measured together with {} products before it, which the two sides do not both show",
                  [](const Finding& finding) {
                    return finding.is_bad() && finding.segment.products > 1 ? finding.segment.products : 0;
                  });
    const auto first_bad = std::ranges::find_if(order, [](const auto* entry) { return entry->second.is_bad(); });
    if (first_bad != order.end()) warn_of_merged_layers((*first_bad)->first.name, (*first_bad)->second);
    for (const size_t unit : requested_) {
      const std::vector<std::string>& names = case_.tested.entries[case_.tested.units[unit].result].names;
      const auto is_found = [&](const auto* entry) { return case_.tested.entries[entry->second.entry].unit == unit; };
      if (names.empty() || std::any_of(order.begin(), order.end(), is_found)) continue;
      result_.warnings.push_back(format("'{}' is not compared: one side has no tensor of its own for it", names[0]));
    }
  }

  void list() {
    // By unit: the positions of the listed layers that stand for it.
    std::map<size_t, std::set<size_t>> listed;
    for (const auto* entry : in_order()) {
      const auto& [key, finding] = *entry;
      const std::optional<size_t> unit = case_.tested.entries[finding.entry].unit;
      const std::vector<std::string>& asked = case_.options.layers;
      const bool is_asked = asked.empty() || std::find(asked.begin(), asked.end(), key.name) != asked.end() ||
                            (key.role != Key::Role::state && unit && requested_.contains(*unit));
      std::set<size_t> inputs;
      for (const size_t parent : finding.segment.parents) inputs.insert(listed[parent].begin(), listed[parent].end());
      if (is_asked || finding.is_bad()) {
        result_.layers.push_back(finding.layer);
        result_.layers.back().inputs.assign(inputs.begin(), inputs.end());
        inputs = {result_.layers.size() - 1};
      }
      if (key.role == Key::Role::tensor) listed[*unit] = std::move(inputs);
    }
  }

  const CheckSide* side_;
  const Opponent* opponent_;
  const Steps* steps_;
  Case case_;
  std::set<size_t> requested_;
  /// The tested units that have a partner.
  std::map<size_t, Key> keys_;
  Findings findings_;
  CheckResult result_;
};

void add_times(CheckResult& result, const CheckSide& side, std::span<const Stored> inputs, int inferences) {
  CompileOptions options = side.options;
  options.counters = true;
  Request request = side.model.compile(side.device, options).create_request();
  for (size_t i = 0; i < inputs.size(); ++i) request.set_input(i, inputs[i].tensor);
  request.infer();
  request.reset_counters();
  for (int i = 0; i < inferences; ++i) {
    RequestAccess::empty_growing_states(request);
    request.infer();
  }

  std::map<std::string, double> times;
  for (const Counter& counter : request.counters()) times[counter.name] += counter.time_us;
  for (CheckedLayer& layer : result.layers) {
    if (!layer.inside.empty()) continue;
    layer.time_us = 0;
    for (const std::string& node : layer.covers) *layer.time_us += std::exchange(times[node], 0);
  }
}

}  // namespace

std::set<size_t> requested_units(const CheckSide& side, const Topology& topology, const CheckOptions& options) {
  std::set<size_t> units;
  for (const std::string& name : options.layers) {
    const auto is_named = [&](const auto& port) { return port.first == name; };
    if (std::any_of(topology.outputs.begin(), topology.outputs.end(), is_named) ||
        std::any_of(topology.states.begin(), topology.states.end(), is_named)) {
      continue;
    }
    units.insert(in_file(ModelAccess::path(side.model), [&] { return topology.unit_named(name); }));
  }
  return units;
}

CheckResult inquire(const CheckSide& side, const Topology& topology, const Subject& subject, const Opponent& opponent,
                    const Steps& steps, const CheckOptions& options) {
  if (steps.count == 0) throw InvalidArgument("a check needs at least one sample");
  if (options.tolerance && !(*options.tolerance >= 0)) {
    throw InvalidArgument("the tolerance must be 0 or more, not {}", *options.tolerance);
  }
  if (options.min_snr_db && std::isnan(*options.min_snr_db)) throw InvalidArgument("the least SNR must be a number");
  CheckResult result = Inquiry(side, topology, opponent, steps, options).run(subject);
  if (options.timed_inferences > 0) add_times(result, side, subject.fitted(steps.inputs(0)), options.timed_inferences);
  return result;
}

}  // namespace brink::checking
