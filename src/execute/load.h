#pragma once

#include "execute/execution.h"
#include "program/program.h"

namespace brink {

/// Makes a program ready to run. There is one backend for each of its devices, or null for one that compiles for
/// itself. Weights are freed as they are packed, so move the program in.
/// The runners take the inputs and give the outputs, and keep the state in their context.
std::unique_ptr<Executable> load(Program program, std::span<Backend* const> backends);

/// The same for one block, with its table.
std::unique_ptr<LoadedBlock> load(Block block, WeightTable weights, Backend& backend);

}  // namespace brink
