#include "analysis/precision/meter.h"

#include <algorithm>
#include <cmath>

#include "analysis/precision/survey.h"
#include "base/numbers.h"
#include "compile/graph_steps.h"
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "transform/integer/fusion.h"
#include "transform/quantize/scheme.h"

namespace brink::precision {

Meter::Meter(Graph reference, bool is_unrounded) : reference_(std::move(reference)), is_unrounded_(is_unrounded) {
  // Integers stand in only where no floats have the name, as at an integer output.
  for (const bool wants_floats : {true, false}) {
    for (ValueId id{0}; static_cast<size_t>(id.index) < reference_.value_count(); ++id.index) {
      if (is_float(reference_.element(id)) != wants_floats) continue;
      for (const auto& [name, permutation] : reference_.value(id).names) {
        reference_names_.try_emplace(name, id, permutation);
      }
    }
  }
}

ValueId Meter::as_reals(ValueId own, const Graph& graph, ValueId namesake) {
  if (is_float(reference_.element(own))) return own;
  auto quantization = brink::quantization_of(reference_, own);
  if (!quantization && graph.element(namesake) == reference_.element(own)) {
    quantization = brink::quantization_of(graph, namesake);
  }
  Builder b(reference_);
  return quantization && quantization->scales.size() == 1 ? ops::dequantize(b, own, quantization) : ValueId{};
}

ValueId Meter::equal_in_reference(const Graph& graph, ValueId value) {
  Builder b(reference_);
  for (const auto& [name, permutation] : graph.value(value).names) {
    const auto found = reference_names_.find(name);
    if (found == reference_names_.end()) continue;
    const Ints& own_permutation = found->second.second;
    const ValueId equal = as_reals(found->second.first, graph, value);
    if (!equal) continue;
    if (own_permutation == permutation) return equal;
    const ValueId as_in_source = own_permutation.empty() ? equal : ops::transpose(b, equal, own_permutation);
    return permutation.empty() ? as_in_source : ops::transpose(b, as_in_source, inverse_permutation(permutation));
  }
  const Node* node = graph.producer(value);
  if (node != nullptr && only_converts(graph, *node)) return equal_in_reference(graph, node->inputs[0]);
  // What has no name may be a named tensor rearranged, and then the reference can rearrange its own.
  if (node == nullptr || node->outputs.size() != 1 || !integer::only_selects(node->op) || node->op.is<ops::Pad>())
    return {};
  ValueIds inputs{equal_in_reference(graph, node->inputs[0])};
  for (const ValueId input : std::span(node->inputs).subspan(1)) {
    if (input && graph.constant(input) == nullptr) return {};
    inputs.push_back(input ? b.constant(*graph.constant(input)) : ValueId{});
  }
  return inputs[0] ? b.emit(node->op, inputs) : ValueId{};
}

size_t Meter::tap(ValueId value) {
  const auto position = static_cast<size_t>(std::find(taps_.begin(), taps_.end(), value) - taps_.begin());
  if (position == taps_.size()) taps_.push_back(value);
  return reference_.outputs().size() + position;
}

void Meter::watch(Graph& graph, ValueId value, TensorPrecision& figures) {
  if (!value || (!is_float(figures.type) && !figures.scale)) return;
  ValueId equal = equal_in_reference(graph, value);
  // The same elements in another shape will do.
  for (auto reader = graph.nodes().begin(); !equal && reader != graph.nodes().end(); ++reader) {
    if (ops::only_reshapes(reader->op) && reader->inputs[0] == value)
      equal = equal_in_reference(graph, reader->outputs[0]);
  }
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
  const Tensor& expected = *expected_[gauge.expected];
  if (!gauge.has_this_sample && observation.value.size() == expected.size()) {
    add(gauge, observation.value.reshaped(expected.shape()));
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

  quantizer::Range kept = quantizer::Format{form.type, scale, *form.zero_point}.range();
  // An end at 0 or 6 is taken for what is left of a Relu or a Relu6, which the float model has too.
  const auto margin = [&](double end) {
    return !is_unrounded_ || end == 0 || std::abs(end - 6) < scale / 2 ? scale / 2 : -scale / 2;
  };
  kept = {kept.low - margin(kept.low), kept.high + margin(kept.high)};
  const auto is_clipped = [&](float value) { return value < kept.low || value > kept.high; };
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
