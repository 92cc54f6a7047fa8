#include <algorithm>

#include "base/text.h"
#include "brink/precision.h"

namespace brink {
namespace {

template <class T>
Report::Cell number_cell(const std::optional<T>& value, double factor = 1) {
  return value ? Report::Cell(static_cast<double>(*value) * factor) : Report::Cell();
}

std::vector<Report::Cell> cells_of(const TensorPrecision& result, std::string device, std::string declared,
                                   std::string precision, std::string weights, std::string note) {
  return {number_cell(result.snr_db),
          number_cell(result.clipped, 100),
          std::move(device),
          std::move(declared),
          std::move(precision),
          std::move(weights),
          to_string(result.type),
          number_cell(result.scale),
          number_cell(result.zero_point),
          result.name,
          std::move(note)};
}

}  // namespace

Report PrecisionReport::page(const std::string& title) const {
  using Worse = Report::Column::Worse;
  Report page{.title = title};
  page.columns = {{"SNR (dB)", Worse::lower},
                  {"Clipped (%)", Worse::higher},
                  {"Device"},
                  {"Declared"},
                  {"Ran in"},
                  {"Weights"},
                  {"Result"},
                  {"Scale"},
                  {"Zero point"},
                  {"Tensor"},
                  {"Note"}};
  std::map<std::string, int> counts;
  for (const LayerPrecision& layer : layers) {
    ++counts[to_string(layer.precision)];
    page.rows.push_back({layer.name, layer.op,
                         cells_of(layer.result, layer.device, to_string(layer.declared), to_string(layer.precision),
                                  layer.weights ? to_string(*layer.weights) : "", layer.note),
                         layer.inputs});
  }
  for (const auto& [from, result, where] : conversions) {
    page.rows.push_back({.name = result.name,
                         .op = format("conversion from {} to {}", from, result.type),
                         .cells = cells_of(result, where, "", "", "", ""),
                         .table_only = true});
  }

  std::vector<std::string> shares;
  for (const auto& [type, count] : counts) shares.push_back(format("{} in {}", count, type));
  const auto differs = [](const LayerPrecision& layer) { return layer.precision != layer.declared; };
  page.summary = format("Layers: {}. {} of them not in the type that the model declares.", join(shares, ", "),
                        std::count_if(layers.begin(), layers.end(), differs));
  for (const std::string& notice : notices) page.summary += " " + notice + ".";
  page.facts = {{"Device", device},
                {"Types", has_run ? "of the kernels that ran" : "as planned; nothing ran"},
                {"Conversions", format("{}", conversions.size())},
                {"Samples", format("{}", samples)}};
  if (samples > 0) {
    page.facts.emplace_back("Error against", is_against_unrounded ? "the model with unrounded activations" : "float");
  }
  for (const TensorPrecision& output : outputs) {
    if (output.snr_db) page.facts.emplace_back(format("SNR of '{}'", output.name), format("{:.1f} dB", *output.snr_db));
  }
  return page;
}

}  // namespace brink
