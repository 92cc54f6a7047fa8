#pragma once

#include "formats/onnx/write/operators.h"

// What is written in the domain ai.onnx.ml.
namespace brink::formats::onnx {

/// The node must be a TreeEnsemble.
Spelling spell_trees(const Graph& graph, const Node& node);

/// The last node of an output that stands for strings or for maps, which makes them again.
struct LabelledOutput {
  Spelling maker;
  /// The entry of the metadata that it replaces.
  std::string entry;
  /// The TypeProto of maps. Strings have the shape of their places.
  std::optional<Encoder> type = {};
};

std::optional<LabelledOutput> labelled_output(const Graph& graph, const Port& port);

}  // namespace brink::formats::onnx
