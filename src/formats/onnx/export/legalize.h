#pragma once

#include "graph/graph.h"

namespace brink::formats::onnx {

/// The same computation in nodes that each have an ONNX operator of their own, on element types that ONNX Runtime has
/// kernels for. Each state becomes an input NAME.in and an output NAME.out, and starts at zero.
/// A node that cannot be rewritten becomes opaque.
Graph legalized(const Graph& graph);

}  // namespace brink::formats::onnx
