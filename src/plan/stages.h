#pragma once

#include "plan/executable.h"
#include "plan/placement.h"

namespace brink {

/// The device that counters name for what runs on the host.
inline constexpr const char* kHostName = "CPU";

/// Compiles a graph whose every shape is static. The device holds its states, which have the indices `states` in the
/// request's store.
std::unique_ptr<Executable> make_device_stage(Graph graph, const Target& target, std::vector<size_t> states);

/// Runs one node on the host, taking its inputs and giving its outputs. The bodies of If and Loop run on the devices,
/// and are planned when they are first entered.
std::unique_ptr<Executable> make_host_stage(const Graph& graph, const Node& node, const Placement& placement);

}  // namespace brink
