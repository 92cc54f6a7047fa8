#pragma once

#include "compile/placement.h"

namespace brink {

/// CompileOptions::affinity as Placement::affinity has it: one entry for each source node that it reaches.
/// Throws InvalidArgument for a name that matches no node, and for a device that is not among `targets`.
std::map<std::string, size_t> resolve_affinity(const std::map<std::string, std::string>& affinity, const Graph& graph,
                                               std::span<const Target> targets);

}  // namespace brink
