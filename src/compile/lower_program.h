#pragma once

#include "compile/placement.h"
#include "program/program.h"

namespace brink {

/// Splits a prepared graph and its bodies into stages, and lowers each for its device. Throws Unsupported if there is
/// a node that no target takes. It takes over the weights, so move the graph in.
Program lower_program(Graph graph, const Placement& placement);

}  // namespace brink
