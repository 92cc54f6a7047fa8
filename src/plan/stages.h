#pragma once

#include "plan/executable.h"
#include "plan/placement.h"

namespace brink {

/// Compiles a graph whose every shape is static. If it has states, the device holds them.
std::unique_ptr<Executable> make_device_stage(Graph graph, const Placement& placement, size_t target);

/// Runs one node on the host, taking its inputs and giving its outputs. The bodies of If and Loop run on the device,
/// and are planned when they are first entered.
std::unique_ptr<Executable> make_host_stage(const Graph& graph, const Node& node, const Placement& placement);

}  // namespace brink
