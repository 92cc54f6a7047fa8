#pragma once

#include "compile/device.h"
#include "execute/executable.h"

namespace brink {

inline constexpr const char* kReferenceName = "REFERENCE";

/// Runs a model as it was imported, node by node, through each operator's own definition. Nothing is simplified or
/// compiled, so that it can judge everything that is. Throws Unsupported with every opaque node.
std::unique_ptr<Executable> make_reference_executable(Graph graph);

/// The same loops as one of HETERO's devices, where they get their part of the simplified model.
std::unique_ptr<Device> make_reference_device();

}  // namespace brink
