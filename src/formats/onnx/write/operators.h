#pragma once

#include "formats/common/encoding/encoder.h"
#include "formats/onnx/writer.h"
#include "graph/graph.h"

namespace brink::ops {
struct SourceOperator;
}

namespace brink::formats::onnx {

/// A node as ONNX spells it, less its names and subgraphs.
struct Spelling {
  std::string op;
  ValueIds inputs;
  /// Inputs after those, which the dialect holds as attributes.
  std::vector<Tensor> constants = {};
  std::vector<Encoder> attributes = {};
  /// The oldest opset that can express it.
  int64_t least_opset = kOldestOpset;
  /// Empty for the standard operators.
  std::string domain = {};
  int64_t domain_version = 1;

  void set(std::string_view name, int64_t value);
  void set(std::string_view name, const Ints& values);
  void set_real(std::string_view name, float value);
  void set_reals(std::string_view name, const std::vector<float>& values);
  void set_text(std::string_view name, std::string_view value);
  void set_texts(std::string_view name, const std::vector<std::string_view>& values);
  void set_graph(std::string_view name, const Encoder& graph);
  void set_tensor(std::string_view name, const Encoder& tensor);
  /// Makes it a custom node: the type, the domain and every attribute.
  void set_source(const ops::SourceOperator& source);
  void need(int64_t opset) { least_opset = std::max(least_opset, opset); }
};

/// A node of a legalized() graph, in that opset. Throws Unsupported if ONNX has nothing like it.
Spelling spell(const Graph& graph, const Node& node, int64_t opset);

}  // namespace brink::formats::onnx
