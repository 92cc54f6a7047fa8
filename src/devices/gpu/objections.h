#pragma once

#include "compile/device.h"

// What the GPU takes.
namespace brink::gpu {

/// Why no kernel runs the node, or nothing if one does. Where a size is open, only what holds at all sizes.
std::optional<std::string> kernel_objection(const Graph& graph, const Node& node);
/// Whether the node's kernel uses 64-bit integers, which an embedded device may lack.
bool needs_int64(const Graph& graph, const Node& node);
/// What the kernels do on the way.
Fusion kernel_fusion();

}  // namespace brink::gpu
