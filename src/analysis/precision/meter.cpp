#include "analysis/precision/meter.h"

#include <algorithm>

#include "analysis/precision/survey.h"
#include "base/numbers.h"
#include "ops/build.h"
#include "transform/quantize/scheme.h"

namespace brink::precision {

ValueId Meter::equal_in_reference(const Graph& graph, ValueId value) {
  if (reference_names_.empty()) {
    for (ValueId id{0}; static_cast<size_t>(id.index) < reference_.value_count(); ++id.index) {
      if (!is_float(reference_.element(id))) continue;
      for (const auto& [name, permutation] : reference_.value(id).names)
        reference_names_.insert({name, {id, permutation}});
    }
  }
  for (const auto& [name, permutation] : graph.value(named_equal(graph, value)).names) {
    const auto found = reference_names_.find(name);
    if (found == reference_names_.end()) continue;
    const auto& [equal, own_permutation] = found->second;
    if (own_permutation == permutation) return equal;
    Builder b(reference_);
    const ValueId as_in_source = own_permutation.empty() ? equal : ops::transpose(b, equal, own_permutation);
    return permutation.empty() ? as_in_source : ops::transpose(b, as_in_source, inverse_permutation(permutation));
  }
  return {};
}

size_t Meter::tap(ValueId value) {
  const auto position = static_cast<size_t>(std::find(taps_.begin(), taps_.end(), value) - taps_.begin());
  if (position == taps_.size()) taps_.push_back(value);
  return reference_.outputs().size() + position;
}

void Meter::watch(Graph& graph, ValueId value, TensorPrecision& figures) {
  if (!value || (!is_float(figures.type) && !figures.scale)) return;
  const ValueId equal = equal_in_reference(graph, value);
  if (!equal) return;
  // No model has a name with a line break in front, and this one is shown in the layout that it is stored in.
  const std::string name = format("\nprecision {}", by_name_.size());
  graph.add_name(value, {name});
  by_name_.emplace(name, Gauge{&figures, tap(equal)});
}

void Meter::watch_output(const Graph& graph, size_t index, TensorPrecision& figures) {
  const ValueId equal = figures.scale ? equal_in_reference(graph, graph.outputs()[index].value) : ValueId{};
  by_output_.emplace(index, Gauge{&figures, equal ? tap(equal) : index});
}

void Meter::start(Device& host) { run_ = std::make_unique<calibration::HostRun>(std::move(reference_), host, taps_); }

void Meter::begin_sample(const std::vector<Tensor>& inputs) {
  expected_ = run_->run(inputs);
  for (auto& [name, gauge] : by_name_) gauge.has_this_sample = false;
}

Tensor Meter::see(const Observation& observation) {
  Gauge& gauge = by_name_.find(observation.name)->second;
  if (!gauge.has_this_sample && observation.value.shape() == expected_[gauge.expected]->shape()) {
    add(gauge, observation.value);
  }
  return {};
}

void Meter::end_sample(TensorRefs outputs) {
  for (auto& [index, gauge] : by_output_) add(gauge, *outputs[index]);
}

void Meter::add(Gauge& gauge, const Tensor& stored) {
  gauge.has_this_sample = true;
  gauge.count += stored.size();
  const Tensor& expected = *expected_[gauge.expected];
  const TensorPrecision& form = *gauge.figures;
  if (!form.scale || is_float(stored.type())) return gauge.noise.add(expected, stored);

  const auto scale = static_cast<float>(*form.scale);
  const auto zero_point = static_cast<float>(*form.zero_point);
  const auto dequantized = [&](const Tensor& levels) {
    Tensor reals = converted(levels, ElementType::f32);
    for (float& value : reals.values<float>()) value = (value - zero_point) * scale;
    return reals;
  };
  const Tensor reals = dequantized(stored);
  const Tensor wanted = is_float(expected.type()) ? converted(expected, ElementType::f32) : dequantized(expected);
  gauge.noise.add(wanted, reals);

  const quantizer::Range range = quantizer::Format{form.type, scale, *form.zero_point}.range();
  const double margin = is_unrounded_ ? -scale / 2 : scale / 2;
  const auto is_clipped = [low = static_cast<float>(range.low - margin),
                           high = static_cast<float>(range.high + margin)](float value) {
    return (value < low || value > high) && value != 0;
  };
  const std::span<const float> values = (is_unrounded_ ? reals : wanted).values<float>();
  gauge.clipped += std::count_if(values.begin(), values.end(), is_clipped);
}

void Meter::finish() {
  const auto report = [](const Gauge& gauge) {
    if (gauge.count == 0 && gauge.noise.signal == 0) return;
    gauge.figures->snr_db = gauge.noise.snr_db();
    if (gauge.figures->scale && gauge.count > 0) {
      gauge.figures->clipped = static_cast<double>(gauge.clipped) / static_cast<double>(gauge.count);
    }
  };
  for (const auto& [name, gauge] : by_name_) report(gauge);
  for (const auto& [index, gauge] : by_output_) report(gauge);
}

}  // namespace brink::precision
