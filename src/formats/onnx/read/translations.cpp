#include "formats/onnx/read/translations.h"

#include "formats/onnx/read/ml/labels.h"
#include "formats/onnx/read/ml/scores.h"
#include "formats/onnx/reader.h"

namespace brink::formats::onnx {
namespace {

const Translations& all_translations() {
  static const Translations table = [] {
    Translations all;
    for (const auto add :
         {add_elementwise, add_shapes, add_indexing, add_layers, add_normalizations, add_sampling, add_quantized,
          add_block_weights, add_signal, add_attention, add_control_flow, add_sequences, add_random, add_experimental,
          add_ml_features, add_ml_linear_models, add_ml_trees, add_ml_maps}) {
      add(all);
    }
    return all;
  }();
  return table;
}

}  // namespace

Translation find_translation(const NodeProto& node) {
  const Translations& table = all_translations();
  const auto found = table.find(node.domain.empty() ? node.op : node.domain + "." + node.op);
  return found == table.end() ? nullptr : found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, translation] : all_translations()) {
    if (!name.starts_with("brink.")) names.emplace_back(name);  // Those are the reader's own rewrites.
  }
  return names;
}

}  // namespace brink::formats::onnx
