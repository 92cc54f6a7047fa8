#include "brink/quantize.h"
#include "base/errors.h"

#include <algorithm>
#include <cmath>

#include "analysis/precision/measure.h"
#include "api/in_file.h"
#include "api/model_access.h"
#include "api/placement/device_choice.h"
#include "api/unsupported.h"
#include "calibration/calibrate.h"
#include "calibration/target.h"
#include "devices/cpu/cpu_device.h"
#include "transform/integer/dynamic.h"
#include "transform/integer/integer.h"
#include "transform/prepare/preprocess.h"
#include "transform/quantize/unrounded.h"
#include "transform/simplify/simplify.h"

namespace brink {
namespace {

using calibration::CheckedSamples;
using quantizer::Layers;

void check_options(const QuantizeOptions& options) {
  if (options.bits != 8 && options.bits != 16) throw InvalidArgument("bits must be 8 or 16, not {}", options.bits);
  if (!(options.percentile > 50 && options.percentile <= 100)) {
    throw InvalidArgument("the percentile must be above 50 and at most 100, not {}", options.percentile);
  }
  if (options.target_snr_db && !std::isfinite(*options.target_snr_db)) {
    throw InvalidArgument("the target SNR must be a number of decibels, not {}", *options.target_snr_db);
  }
  for (const auto& [name, bits] : options.layer_bits) {
    if (bits == 8 || bits == 16 || bits == quantizer::kFloatBits) continue;
    throw InvalidArgument("layer '{}' can have 8 or 16 bits, or 32 for float, but not {}", name, bits);
  }
}

quantizer::Scheme scheme_of(const QuantizeOptions& options) {
  using quantizer::Scheme;
  return {.ranges = options.ranges == QuantizeOptions::Ranges::min_max      ? Scheme::Ranges::min_max
                    : options.ranges == QuantizeOptions::Ranges::percentile ? Scheme::Ranges::percentile
                                                                            : Scheme::Ranges::least_error,
          .percentile = options.percentile,
          .symmetric = options.symmetric || options.power_of_two,
          .power_of_two_activations = options.power_of_two,
          .power_of_two_weights = options.power_of_two,
          .per_channel = options.per_channel ? Scheme::PerChannel::all : Scheme::PerChannel::none,
          .clips_weights = options.ranges == QuantizeOptions::Ranges::least_error,
          .corrects_bias = options.bias_correction};
}

/// In the form that save() gives it, so that saving moves nothing between a layer and its conversions.
Graph simplified_float(const Graph& graph) {
  Graph expanded = expand_quantized(graph);
  if (has_dynamic_quantization(expanded) || quantizer::computes_in_integers(fuse_quantized(expanded))) {
    throw InvalidArgument("it is quantised already\n  hint: start from the float model; {} shows this one's scales",
                          Remedy::list_precision);
  }
  return simplify(quantizer::with_float_weights(std::move(expanded)), {.portable = true});
}

std::vector<std::string> byte_inputs_of(const Graph& graph, const CheckedSamples::Review& review, bool is_required) {
  std::vector<std::string> names;
  std::vector<std::string> reasons;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (review.not_bytes[i].empty()) names.push_back(graph.inputs()[i].name);
    reasons.push_back(format("\n  input '{}': {}", graph.inputs()[i].name, review.not_bytes[i]));
  }
  if (names.empty() && is_required) {
    throw InvalidArgument(
        "no input can become u8, which holds whole numbers from 0 to 255{}\n  hint: if the model takes normalised "
        "pixels, give the pixels, with {} and {}",
        join(reasons, ""), Remedy::mean, Remedy::scale);
  }
  return names;
}

Graph with_u8_inputs(const Graph& graph, const std::vector<std::string>& names) {
  Preprocessing preprocessing;
  for (const std::string& name : names) preprocessing.inputs.push_back({.name = name, .type = ElementType::u8});
  return add_preprocessing(graph, preprocessing);
}

std::map<size_t, int> chosen_bits(const Layers& layers, const std::map<std::string, int>& by_name) {
  std::vector<std::pair<std::string, int>> entries(by_name.begin(), by_name.end());
  const auto rank = [](const auto& entry) {
    return std::pair(entry.first.find('*') == std::string::npos, entry.first.size());
  };
  std::stable_sort(entries.begin(), entries.end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  std::map<size_t, int> chosen;
  for (const auto& [pattern, bits] : entries) {
    for (const size_t layer : layers.named(pattern)) chosen[layer] = bits;
  }
  return chosen;
}

void require_integer_layers(const Layers& layers, const quantizer::Choice& choice) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (size_t index = 0; index < layers.size(); ++index) {
    if (choice.widths[index] && layers[index].kind != quantizer::Layer::Kind::source) return;
    if (!layers[index].origins.empty()) by_reason[choice.reasons[index]].push_back(layers[index].origins[0].name);
  }
  std::string listed;
  for (const auto& [reason, names] : by_reason) listed += format("\n  {}: {}", quoted_list(names, 4), reason);
  throw Unsupported("no layer can be quantised{}", listed.empty() ? ": it has none that computes in float" : listed);
}

/// Says in the report why a layer is in float, or wider than the rest.
void add_notes(const Layers& layers, const quantizer::Choice& choice, const calibration::BitPlan& asked,
               const calibration::BitPlan& used, QuantizeResult& result) {
  using Kind = quantizer::Layer::Kind;
  const auto is_widened = [&](size_t index) {
    const bool rounds =
        choice.widths[index] && layers[index].kind != Kind::movement && layers[index].kind != Kind::source;
    return !asked.chosen.contains(index) && (used.chosen.contains(index) || (rounds && used.bits > asked.bits));
  };
  std::map<std::string, size_t> by_name;
  for (size_t index = 0; index < layers.size(); ++index) {
    if (layers[index].origins.empty()) continue;
    const std::string& name = layers[index].origins[0].name;
    const bool only_moves = layers[index].kind == Kind::movement;
    if (!only_moves || !by_name.contains(name)) by_name[name] = index;
    if (is_widened(index)) result.widened.push_back(name);
  }
  for (LayerPrecision& layer : result.report.layers) {
    const auto found = by_name.find(layer.name);
    if (found == by_name.end()) continue;
    const size_t index = found->second;
    if (is_widened(index)) {
      layer.note = "widened for the target";
    } else if (!choice.widths[index]) {
      layer.note = is_float(layer.precision) ? choice.reasons[index] : "the tensors on both sides of it are integers";
    }
  }
}

QuantizeResult quantize_model(const Model& model, const Samples& calibration, const QuantizeOptions& options) {
  refuse_unsupported(model);
  Graph original = ModelAccess::graph(model);
  Graph graph = simplified_float(original);
  chosen_bits(Layers(graph), options.layer_bits);  // A wrong name is refused before any sample is read.
  const CheckedSamples::Review review = CheckedSamples(graph, calibration, options.progress).review();
  std::vector<std::string> byte_inputs = byte_inputs_of(graph, review, options.u8_inputs);
  if (options.u8_inputs) {
    original = with_u8_inputs(original, std::exchange(byte_inputs, {}));
    graph = simplified_float(original);
  }

  const CheckedSamples samples(graph, calibration, options.progress);
  const std::unique_ptr<Device> host = make_cpu_device(options.threads);
  const Layers layers(graph);
  const quantizer::Statistics statistics = calibration::collect_statistics(layers, samples, *host);
  quantizer::Quantizer quantizer(layers, statistics, scheme_of(options));
  const calibration::BitPlan asked{options.bits, chosen_bits(layers, options.layer_bits)};
  require_integer_layers(layers, worthwhile_widths(layers, statistics, asked.bits, asked.chosen));
  const calibration::TargetOutcome outcome =
      options.target_snr_db ? reach_target(quantizer, asked, *options.target_snr_db, samples, *host, options.progress)
                            : calibration::TargetOutcome{asked, true};

  const quantizer::Choice choice = worthwhile_widths(layers, statistics, outcome.plan.bits, outcome.plan.chosen);
  const Graph quantized = quantizer.quantize(choice.widths).graph;
  QuantizeResult result{.model = ModelAccess::with_graph(model, quantized),
                        .report = precision::measure(quantized, original, "CPU", {.threads = options.threads},
                                                     calibration, options.progress),
                        .reaches_target = outcome.is_reached,
                        .trials = outcome.trials,
                        .warnings = review.warnings,
                        .byte_inputs = byte_inputs};
  add_notes(layers, choice, asked, outcome.plan, result);
  return result;
}

}  // namespace

QuantizeResult quantize(const Model& model, const Samples& calibration, const QuantizeOptions& options) {
  check_options(options);
  [[maybe_unused]] const DeviceChoice checks_threads("CPU", {.threads = options.threads});
  return in_file(ModelAccess::path(model), [&] { return quantize_model(model, calibration, options); });
}

}  // namespace brink
