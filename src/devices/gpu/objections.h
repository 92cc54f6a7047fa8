#pragma once

#include "compile/device.h"
#include "execute/gpu/machine.h"

namespace brink::gpu {

/// Why no kernel runs a node with static shapes, or nothing if one does.
std::optional<std::string> kernel_objection(const Graph& graph, const Node& node);
/// Whether the node's kernel uses 64-bit integers, which an embedded device may lack.
bool needs_int64(const Graph& graph, const Node& node);

/// Takes a graph whose arithmetic is in f32, and to none of whose nodes there is an objection.
std::unique_ptr<LoadedBlock> lower(const Graph& graph, Machine& machine);

}  // namespace brink::gpu
