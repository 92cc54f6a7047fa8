// The tables are part of a stored format: docs/tidl.md lists them. They hold what was measured and chosen, and not the
// histograms, so a later brink that would choose otherwise still gives the same scales.
#include "devices/dsp/kept_calibration.h"

#include "base/errors.h"

namespace brink::dsp {
namespace {

using Numbers = std::vector<double>;

/// Only ranges of this width are searched for. Wider ones follow from the extremes.
constexpr int kSearchedBits = 8;

/// Tells equal names apart by a number.
class UniqueKeys {
 public:
  std::string operator()(const std::string& name) {
    const int count = ++counts_[name];
    return count == 1 ? name : format("{}#{}", name, count);
  }

 private:
  std::map<std::string, int> counts_;
};

std::string key_of(const Node& node) {
  return node.origins.empty() ? std::string(node.op.name()) : format("{}:{}", node.origins[0].name, node.op.name());
}

/// The tensors that calibration measures.
std::map<ValueId, std::string> tensor_keys(const quantizer::Layers& layers) {
  const Graph& graph = layers.graph();
  std::map<ValueId, std::string> keys;
  UniqueKeys unique;
  for (const quantizer::Layer& layer : layers) {
    for (const ValueIds* values : {&layer.operands, &layer.results}) {
      for (const ValueId value : *values) {
        if (graph.constant(value) != nullptr || keys.contains(value)) continue;
        const std::vector<SourceName>& names = graph.value(value).names;
        const Node* producer = graph.producer(value);
        keys[value] = unique(!names.empty() ? names[0].name : producer != nullptr ? key_of(*producer) : "input");
      }
    }
  }
  return keys;
}

std::vector<std::string> layer_keys(const quantizer::Layers& layers) {
  std::vector<std::string> keys;
  UniqueKeys unique;
  for (const quantizer::Layer& layer : layers) {
    keys.push_back(unique(layer.origins.empty() ? key_of(*layer.node) : layer.origins[0].name));
  }
  return keys;
}

/// Null if there is none.
const Numbers* find_row(const KeptCalibration& kept, const std::string& table, const std::string& key) {
  const auto rows = kept.tables.find(table);
  return rows != kept.tables.end() && rows->second.contains(key) ? &rows->second.at(key) : nullptr;
}

const Numbers& row_of(const KeptCalibration& kept, const std::string& table, const std::string& key, size_t least) {
  const Numbers* row = find_row(kept, table, key);
  if (row != nullptr && row->size() >= least) return *row;
  throw InvalidArgument(
      "the kept calibration lacks the {} of '{}', so the model had other shapes or layers when it was made\n"
      "  hint: calibrate it again",
      table, key);
}

}  // namespace

KeptCalibration keep_calibration(quantizer::Quantizer& quantizer, const quantizer::Widths& widths,
                                 const quantizer::Drifts& drifts, size_t samples) {
  KeptCalibration kept{samples};
  const quantizer::Statistics& statistics = quantizer.statistics();
  for (const auto& [value, key] : tensor_keys(quantizer.layers())) {
    const quantizer::Histogram& seen = statistics.histograms.at(value);
    kept.tables["extremes"][key] = {seen.extremes().low, seen.extremes().high,
                                    seen.holds_only_whole_numbers() ? 1.0 : 0.0, seen.is_finite() ? 1.0 : 0.0};
    if (const auto range = quantizer.ranges().find({value, kSearchedBits}); range != quantizer.ranges().end()) {
      kept.tables["ranges"][key] = {range->second.low, range->second.high};
    }
  }
  const std::vector<std::string> keys = layer_keys(quantizer.layers());
  for (size_t index = 0; index < keys.size(); ++index) {
    if (!widths[index]) continue;
    const Ints bits{widths[index]->input, widths[index]->weights, widths[index]->output};
    kept.tables["bits"][keys[index]] = Numbers(bits.begin(), bits.end());
    if (const auto input = statistics.inputs.find(index); input != statistics.inputs.end()) {
      kept.tables["means"][keys[index]] = input->second.means();
      kept.tables["shapes"][keys[index]] = Numbers(input->second.shape().begin(), input->second.shape().end());
    }
    if (drifts.contains(index)) kept.tables["drifts"][keys[index]] = drifts.at(index);
  }
  return kept;
}

quantizer::Statistics kept_statistics(const KeptCalibration& kept, const quantizer::Layers& layers) {
  quantizer::Statistics statistics;
  for (const auto& [value, key] : tensor_keys(layers)) {
    const Numbers& row = row_of(kept, "extremes", key, 4);
    statistics.histograms.emplace(value, quantizer::Histogram::summary({row[0], row[1]}, row[2] != 0, row[3] != 0));
  }
  const std::vector<std::string> keys = layer_keys(layers);
  for (size_t index = 0; index < keys.size(); ++index) {
    const Numbers* means = find_row(kept, "means", keys[index]);
    if (means == nullptr) continue;
    Ints shape;
    for (const double size : row_of(kept, "shapes", keys[index], 0)) shape.push_back(static_cast<int64_t>(size));
    statistics.inputs.emplace(index, quantizer::InputMeans(*means, std::move(shape)));
  }
  return statistics;
}

quantizer::Drifts restore_choices(const KeptCalibration& kept, quantizer::Quantizer& quantizer,
                                  quantizer::Widths& widths) {
  for (const auto& [value, key] : tensor_keys(quantizer.layers())) {
    if (find_row(kept, "ranges", key) == nullptr) continue;
    const Numbers& row = row_of(kept, "ranges", key, 2);
    quantizer.ranges()[{value, kSearchedBits}] = {row[0], row[1]};
  }
  quantizer::Drifts drifts;
  const std::vector<std::string> keys = layer_keys(quantizer.layers());
  for (size_t index = 0; index < keys.size(); ++index) {
    if (!widths[index]) continue;
    const Numbers& row = row_of(kept, "bits", keys[index], 3);
    const auto bits = [&](size_t part) { return row[part] > 8 ? 16 : 8; };
    widths[index] = quantizer::Width{bits(0), bits(1), bits(2)};
    if (const Numbers* drift = find_row(kept, "drifts", keys[index])) drifts[index] = *drift;
  }
  return drifts;
}

}  // namespace brink::dsp
