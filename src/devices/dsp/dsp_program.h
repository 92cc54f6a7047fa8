#pragma once

#include "devices/dsp/traces.h"

namespace brink::dsp {

/// Compiles a graph in integer form for `host`, with its steps described as the DSP's. `traces` may be null.
std::unique_ptr<LoadedBlock> compile_on(Device& host, Graph graph, Traces* traces);

}  // namespace brink::dsp
