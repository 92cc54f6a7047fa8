#pragma once

#include "compile/placement.h"
#include "execute/executable.h"
#include "graph/operators/opaque.h"
#include "program/program.h"

namespace brink {

/// Simplifies a model and makes it ready to run. Throws Unsupported with every node that cannot. The graph is not kept.
/// The runners take the inputs and give the outputs, and keep the state in their context.
std::unique_ptr<Executable> make_executable(Graph graph, const Placement& placement);

/// What the first step of make_executable() makes of a model: simplified, and prepared by each target in turn.
/// A model with opaque nodes is left as it is, since the types behind those are guesses.
Graph prepared_for(Graph graph, const Placement& placement);

/// Its second step.
Program make_program(Graph prepared, const Placement& placement);
/// All but its first step.
std::unique_ptr<Executable> make_prepared_executable(Graph graph, const Placement& placement);

/// The nodes of a prepared graph and of its bodies that make_executable() would refuse.
std::vector<ops::UnsupportedNode> refused_nodes(const Graph& prepared, const Placement& placement);

}  // namespace brink
