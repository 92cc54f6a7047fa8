#include "quantize/precision_text.h"

#include <algorithm>

#include "console.h"
#include "model_flags.h"

namespace brink::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

/// JSON has no infinity, and null means that nothing was measured. No float has an error this small.
constexpr double kExactDb = 999;

Json snr_json(std::optional<double> snr_db) { return snr_db ? Json(std::clamp(*snr_db, -kExactDb, kExactDb)) : Json(); }

Json::Members with_figures(Json::Members members, const TensorPrecision& tensor) {
  members.insert(members.end(), {{"type", to_string(tensor.type)},
                                 {"scale", tensor.scale},
                                 {"zero_point", tensor.zero_point},
                                 {"clipped", tensor.clipped},
                                 {"snr_db", snr_json(tensor.snr_db)}});
  return members;
}

/// TFLite names a fused layer after all its parts, with semicolons between. The first is enough to name it by.
std::string short_name(const std::string& name) { return name.substr(0, name.find(';', 1)); }

std::string share_text(double share) {
  return share < 0.1 ? format("{:.2g}%", share * 100) : format("{:.0f}%", share * 100);
}
std::string snr_text(double snr_db) { return snr_db > kExactDb ? "exact" : format("{:.1f} dB", snr_db); }

std::vector<std::string> with_figures(std::vector<std::string> cells, const TensorPrecision& tensor) {
  cells.insert(cells.end(),
               {to_string(tensor.type), tensor.scale ? format("{:.4g}", *tensor.scale) : "",
                tensor.zero_point ? format("{}", *tensor.zero_point) : "",
                tensor.clipped ? share_text(*tensor.clipped) : "", tensor.snr_db ? snr_text(*tensor.snr_db) : ""});
  return cells;
}

/// Leaves out the columns that have only a heading.
void print_filled_columns(Table rows) {
  for (size_t column = rows[0].size(); column-- > 0;) {
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const auto& row) { return !row[column].empty(); })) continue;
    for (auto& row : rows) row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
  }
  print_table(rows);
}

std::string basis_of(const PrecisionReport& report) {
  if (report.samples == 0) return report.has_run ? "from one run on zeros" : "as planned, with nothing run";
  return format("against {} on {} sample{}", report.is_against_unrounded ? "unrounded activations" : "float",
                report.samples, report.samples == 1 ? "" : "s");
}

}  // namespace

Json::Members precision_json(const PrecisionReport& report) {
  std::vector<Json> layers;
  for (const LayerPrecision& layer : report.layers) {
    layers.push_back(Json::object(with_figures({{"name", layer.name},
                                                {"op", layer.op},
                                                {"origins", layer.origins},
                                                {"device", layer.device},
                                                {"declared", to_string(layer.declared)},
                                                {"precision", to_string(layer.precision)},
                                                {"weights", layer.weights ? Json(to_string(*layer.weights)) : Json()},
                                                {"note", layer.note.empty() ? Json() : Json(layer.note)},
                                                {"tensor", layer.result.name}},
                                               layer.result)));
  }
  std::vector<Json> conversions;
  for (const auto& [from, result, device] : report.conversions) {
    conversions.push_back(Json::object(
        with_figures(Json::Members{{"tensor", result.name}, {"device", device}, {"from", to_string(from)}}, result)));
  }
  std::vector<Json> outputs;
  for (const TensorPrecision& output : report.outputs) {
    outputs.push_back(Json::object(with_figures(Json::Members{{"name", output.name}}, output)));
  }
  return {{"layers", layers},
          {"conversions", conversions},
          {"output_errors", outputs},
          {"samples", report.samples},
          {"has_run", report.has_run}};
}

void print_precision(const PrecisionReport& report) {
  if (report.layers.empty() && report.conversions.empty()) return;
  const auto is_plain = [](const LayerPrecision& layer) {
    return layer.precision == layer.declared && !layer.result.scale;
  };
  if (report.samples == 0 && report.conversions.empty() &&
      std::all_of(report.layers.begin(), report.layers.end(), is_plain)) {
    return print("Precision on {}, {}: each layer has its declared type, and nothing is converted.", report.device,
                 basis_of(report));
  }
  const auto where = [&](const std::string& device) { return report.device.starts_with("HETERO:") ? device : ""; };
  Table rows{{"layer", "operator", "device", "declared", report.has_run ? "ran in" : "runs in", "weights", "result",
              "scale", "zero point", "clipped", "SNR", "note"}};
  for (const LayerPrecision& layer : report.layers) {
    rows.push_back(with_figures({short_name(layer.name), layer.op, where(layer.device), to_string(layer.declared),
                                 to_string(layer.precision), layer.weights ? to_string(*layer.weights) : ""},
                                layer.result));
    rows.back().push_back(layer.note);
  }
  print("Precision on {}, {}:", report.device, basis_of(report));
  print_filled_columns(rows);

  rows = {{"tensor", "device", "from", "to", "scale", "zero point", "clipped", "SNR"}};
  for (const auto& [from, result, device] : report.conversions) {
    rows.push_back(with_figures(std::vector{short_name(result.name), where(device), to_string(from)}, result));
  }
  print(report.conversions.empty() ? "Conversions: none" : "Conversions:");
  if (!report.conversions.empty()) print_filled_columns(rows);
  for (const TensorPrecision& output : report.outputs) {
    if (output.snr_db) print("Output '{}': SNR {}", output.name, snr_text(*output.snr_db));
  }
}

void save_precision_page(const PrecisionReport& report, const Arguments& arguments) {
  const auto path = arguments.text("--report");
  if (path) report.page(format("Precision of {} on {}", model_path(arguments), report.device)).save(*path);
}

Json::Members weights_json(const QuantizeWeightsResult& result) {
  std::vector<Json> layers;
  for (const LayerWeights& layer : result.layers) {
    layers.push_back(Json::object({{"name", layer.name},
                                   {"op", layer.op},
                                   {"shape", layer.shape},
                                   {"bits", layer.bits},
                                   {"snr_db", snr_json(layer.snr_db)},
                                   {"note", layer.note.empty() ? Json() : Json(layer.note)}}));
  }
  return {{"layers", layers}, {"bytes_before", result.bytes_before}, {"bytes_after", result.bytes_after}};
}

void print_weights(const QuantizeWeightsResult& result) {
  Table rows{{"layer", "operator", "shape", "bits", "SNR", "note"}};
  for (const LayerWeights& layer : result.layers) {
    rows.push_back({short_name(layer.name), layer.op, format("{}", layer.shape),
                    layer.bits ? format("{}", *layer.bits) : "float", layer.snr_db ? snr_text(*layer.snr_db) : "",
                    layer.note});
  }
  print("Weights, against their floats:");
  print_filled_columns(rows);
  print("They take {}, and took {}. No output was measured.", with_prefix(static_cast<double>(result.bytes_after), "B"),
        with_prefix(static_cast<double>(result.bytes_before), "B"));
}

}  // namespace brink::cli
