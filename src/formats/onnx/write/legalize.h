#pragma once

#include <optional>

#include "graph/graph.h"

namespace brink::formats::onnx {

/// The same computation in nodes that each have an ONNX operator of their own, on element types that ONNX Runtime has
/// kernels for. Each state becomes an input NAME.in and an output NAME.out, and starts at zero.
/// What came after `opset` is spelled out where it can be. A node that cannot be rewritten becomes opaque.
Graph legalized(const Graph& graph, int64_t opset);

/// An 8-bit graph with its i8 weights and activations in u8, for a file of that opset. On x86, ONNX Runtime multiplies
/// u8 by i8 even where both were signed, which saturates without VNNI; and from opset 21 on, it may fail to load i8
/// activations. Inputs and outputs keep their types. None for a graph without 8-bit activations, and for a symmetric
/// one that loads, since the targets that ask for those take no zero point.
std::optional<Graph> with_unsigned_bytes(const Graph& graph, int64_t opset);

}  // namespace brink::formats::onnx
