#pragma once

#include "formats/tensorflow/model.h"

// A GraphDef declares neither its outputs nor how many ports a node has.
namespace brink::formats::tensorflow {

/// The outputs that `node` certainly has. Others may read further ones, such as a batch norm's statistics.
size_t output_count(const NodeDef& node);

/// The tensors that nothing reads, less those of nodes that are there for their effect or left over from training.
std::vector<Edge> likely_outputs(const std::vector<NodeDef>& nodes);

/// The type that the node's attributes give one of its outputs, if they give any.
std::optional<TensorType> stated_type(const NodeDef& node, size_t port, int64_t producer_version);

}  // namespace brink::formats::tensorflow
