#pragma once

#include "compat/engine/network.h"
#include "openvino/core/preprocess/pre_post_process.hpp"

namespace brink::compat {

using PortSteps = ov::detail::PortSteps;
/// By brink's name of the port.
using StepsByPort = std::map<std::string, PortSteps>;

/// Adds the steps to the model as ordinary nodes, and gives the ports the caller's layouts.
void add_steps(Network& network, StepsByPort inputs, StepsByPort outputs);

}  // namespace brink::compat
