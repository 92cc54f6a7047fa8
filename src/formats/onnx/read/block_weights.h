#pragma once

#include <unordered_set>

#include "formats/onnx/read/node_reader.h"

namespace brink::formats::onnx {

/// The initializers that may keep two elements in a byte: only packed_input() reads them.
std::unordered_set<std::string> names_read_packed(const GraphProto& graph, const ReadOptions& options);
/// Input 0 of a node that dequantises in blocks.
ValueId packed_input(NodeReader& n);

}  // namespace brink::formats::onnx
