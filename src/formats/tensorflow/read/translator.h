#pragma once

#include "formats/common/import/import.h"
#include "formats/tensorflow/model.h"

namespace brink::formats::tensorflow {

/// What a GraphDef does not say of itself.
struct GraphInterface {
  /// Each output's name, and the tensor that it is.
  std::vector<std::pair<std::string, Edge>> outputs;
  /// The placeholders that are inputs even if nothing reads them.
  std::vector<std::string> inputs;
  /// A variable's value. Without this, variables become opaque nodes.
  std::function<Tensor(const NodeDef&)> value_of;
  /// The variables that are state, each with the node that assigns it its next value. The others are constants.
  std::map<std::string, std::string> states;
};

/// Imports a graph whose bytes lie in `file`.
Graph import_model(const GraphDef& graph, const GraphInterface& interface, const MappedFile& file,
                   const ReadOptions& options);

}  // namespace brink::formats::tensorflow
