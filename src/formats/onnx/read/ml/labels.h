#pragma once

#include <deque>

#include "formats/onnx/read/translations.h"

namespace brink::formats::onnx {

/// brink has no strings and no maps, but a classifier's only travel to the model's outputs. So its graph is rewritten
/// to carry each string's place in one list, and the matrix from which ZipMap would make its maps. Strings and maps
/// that anything else reads stay as they are, and are refused.
class Labels {
 public:
  /// The graph points into this object afterwards.
  explicit Labels(GraphProto& graph);

  /// Adds what the outputs stand for to the metadata, as formats/onnx/ml_domain.h says.
  void describe_outputs(Graph& graph) const;

 private:
  void find_sources(const GraphProto& graph);
  void keep_those_that_only_travel(const GraphProto& graph);
  void rewrite(NodeProto& node);
  void rewrite(InitializerProto& initializer);
  int64_t place_of(std::string_view text);

  /// The tensors that are rewritten. One of maps has their keys as JSON, and one of strings has nothing.
  std::unordered_map<std::string, std::optional<std::string>> tensors_;
  std::vector<std::string> strings_;
  std::unordered_map<std::string_view, int64_t> places_;
  std::deque<std::string> encoded_;
};

void add_ml_maps(Translations& table);

}  // namespace brink::formats::onnx
