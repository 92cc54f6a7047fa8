#include "check/findings.h"

#include <algorithm>
#include <cmath>

#include "console.h"

namespace brink::cli {
namespace {

using Fault = CheckedLayer::Fault;

// JSON has no infinity, and scripts want to sort by these.
double finite_error(double error) { return std::min(error, std::numeric_limits<double>::max()); }
double finite_snr(double snr_db) { return std::clamp(snr_db, -999.0, 999.0); }

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json census_json(const ValueCensus& census) {
  return Json::object({{"min", census.min},
                       {"max", census.max},
                       {"zeros", census.zeros},
                       {"nan", census.nans},
                       {"inf", census.infinities}});
}

Json layer_json(const CheckedLayer& layer) {
  return Json::object({{"name", layer.name},
                       {"node", text_or_null(layer.node)},
                       {"op", layer.op},
                       {"origins", layer.covers},
                       {"inside", text_or_null(layer.inside)},
                       {"device", text_or_null(layer.device)},
                       {"kernel", text_or_null(layer.kernel)},
                       {"precision", to_string(layer.precision)},
                       {"time_us", layer.time_us},
                       {"max_abs", finite_error(layer.accumulated.max_abs)},
                       {"max_rel", finite_error(layer.accumulated.max_rel)},
                       {"snr_db", finite_snr(layer.accumulated.snr_db)},
                       {"own_max_abs", finite_error(layer.own.max_abs)},
                       {"own_max_rel", finite_error(layer.own.max_rel)},
                       {"own_snr_db", finite_snr(layer.own.snr_db)},
                       {"elements", layer.elements},
                       {"saturated", layer.saturated},
                       {"values", census_json(layer.values)},
                       {"reference_values", census_json(layer.reference_values)},
                       {"fault", layer.fault == Fault::none ? Json() : Json(to_string(layer.fault))},
                       {"reason", text_or_null(layer.reason)}});
}

std::string decibels(double snr_db) {
  return std::isinf(snr_db) ? (snr_db > 0 ? "exact" : "-inf") : format("{:.1f}", snr_db);
}

std::string flags_of(const CheckedLayer& layer) {
  std::vector<std::string> flags;
  if (layer.fault != Fault::none) flags.push_back("FAULT: " + to_string(layer.fault));
  if (layer.values.nans > 0) flags.push_back(format("{} NaN", layer.values.nans));
  if (layer.values.infinities > 0) flags.push_back(format("{} infinite", layer.values.infinities));
  if (layer.saturated > 0) flags.push_back(format("{} of {} saturated", layer.saturated, layer.elements));
  if (!layer.inside.empty()) flags.push_back(format("inside '{}'", layer.inside));
  return join(flags, ", ");
}

void print_verdict(const CheckResult& result) {
  const auto faults = std::count_if(result.layers.begin(), result.layers.end(),
                                    [](const CheckedLayer& layer) { return layer.fault != Fault::none; });
  print("\n{}", result.summary());
  if (faults > 1) print("{} more {} at fault after it.", faults - 1, faults == 2 ? "is" : "are");
}

void print_block(const CheckedLayer& layer) {
  const auto figure = [](std::string_view label, double value) { print("{:>35} : {:.5E}", label, value); };
  const auto both = [](std::string_view label, int64_t actual, int64_t expected) {
    print("{:>35}: {:>16} {:>16}", label, actual, expected);
  };
  print("Layer {} statistics", layer.name);
  figure("Max absolute difference", layer.accumulated.max_abs);
  figure("Max relative difference", layer.accumulated.max_rel);
  figure("Max own absolute difference", layer.own.max_abs);
  figure("Max own relative difference", layer.own.max_rel);
  figure("Min reference value", layer.reference_values.min);
  figure("Max reference value", layer.reference_values.max);
  figure("Min actual value", layer.values.min);
  figure("Max actual value", layer.values.max);
  print("{:>35}: {:>16}", "Layer type", layer.op);
  if (!layer.device.empty()) print("{:>35}: {:>16} {}", "Device", layer.device, layer.kernel);
  if (layer.time_us) print("{:>35}: {:>16.1f}", "Real time, microsec", *layer.time_us);
  both("Number of NAN", layer.values.nans, layer.reference_values.nans);
  both("Number of INF", layer.values.infinities, layer.reference_values.infinities);
  both("Number of ZERO", layer.values.zeros, layer.reference_values.zeros);
  if (!layer.reason.empty()) print("{:>35}: {}", "Fault", layer.reason);
}

}  // namespace

Json findings_json(const CheckResult& result) {
  std::vector<Json> layers;
  for (const CheckedLayer& layer : result.layers) layers.push_back(layer_json(layer));
  const CheckedLayer* bad = result.first_bad();
  return Json::object({{"ok", result.ok()},
                       {"first_bad", bad != nullptr ? Json(bad->name) : Json()},
                       {"summary", result.summary()},
                       {"tested", result.tested},
                       {"reference", result.reference},
                       {"warnings", result.warnings},
                       {"layers", layers}});
}

void print_findings(const CheckResult& result) {
  print("{}, against {}\n", result.tested, result.reference);
  const bool is_timed = std::any_of(result.layers.begin(), result.layers.end(),
                                    [](const CheckedLayer& layer) { return layer.time_us.has_value(); });
  std::vector<std::vector<std::string>> rows{
      {"max abs", "max rel", "SNR dB", "own rel", "own dB", "type", "op", "layer"}};
  if (is_timed) rows[0].insert(rows[0].begin(), "time us");
  for (const CheckedLayer& layer : result.layers) {
    // Names come last, since some are longer than a line.
    const std::string flags = flags_of(layer);
    std::vector<std::string> row{format("{:.1e}", layer.accumulated.max_abs),
                                 format("{:.1e}", layer.accumulated.max_rel),
                                 decibels(layer.accumulated.snr_db),
                                 format("{:.1e}", layer.own.max_rel),
                                 decibels(layer.own.snr_db),
                                 to_string(layer.precision),
                                 layer.op,
                                 layer.name + (flags.empty() ? "" : "  <- " + flags)};
    if (is_timed) row.insert(row.begin(), layer.time_us ? format("{:.1f}", *layer.time_us) : "");
    rows.push_back(std::move(row));
  }
  print_table(rows);
  print_verdict(result);
}

void print_statistics(const CheckResult& result) {
  print("{}, against {}\n", result.tested, result.reference);
  Deviation overall;
  for (const CheckedLayer& layer : result.layers) {
    print_block(layer);
    overall.max_abs = std::max(overall.max_abs, layer.accumulated.max_abs);
    overall.max_rel = std::max(overall.max_rel, layer.accumulated.max_rel);
  }
  print("Overall max absolute difference = {}", overall.max_abs);
  print("Overall max relative difference = {}", overall.max_rel);
  print_verdict(result);
  if (result.ok()) print("Execution successful");
}

}  // namespace brink::cli
