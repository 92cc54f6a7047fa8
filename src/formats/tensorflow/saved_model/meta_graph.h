#pragma once

#include "formats/tensorflow/model.h"

// The parts of a SavedModel's MetaGraphDef that inference needs. Views point into the file.
namespace brink::formats::tensorflow {

struct SignatureTensor {
  /// Without a node for a sparse or ragged tensor.
  Edge tensor;
  DataType type = {};
  /// A TensorShapeProto.
  std::optional<std::string_view> shape = {};
};

struct SignatureDef {
  std::map<std::string, SignatureTensor> inputs;
  std::map<std::string, SignatureTensor> outputs;
};

struct MetaGraph {
  GraphDef graph;
  std::map<std::string, SignatureDef> signatures;
  /// The nodes that a loader runs: one reads the checkpoint, and the others follow.
  std::string restore_node;
  std::vector<std::string> init_nodes;
};

/// The one with exactly those tags. Without any, the only one, or else the one for serving.
MetaGraph parse_meta_graph(std::string_view saved_model, const std::vector<std::string>& tags);

}  // namespace brink::formats::tensorflow
