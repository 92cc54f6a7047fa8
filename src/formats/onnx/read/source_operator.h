#pragma once

#include "formats/onnx/model.h"
#include "formats/onnx/tensors.h"
#include "ops/custom/source_operator.h"

namespace brink::formats::onnx {

/// Throws Unsupported for a node with a subgraph.
ops::SourceOperator source_operator_of(const NodeProto& node, TensorLoader& tensors);

}  // namespace brink::formats::onnx
