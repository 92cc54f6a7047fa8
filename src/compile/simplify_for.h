#pragma once

#include "compile/placement.h"

namespace brink {

/// simplify(), as far as the targets allow, and without merging nodes that the affinity puts on different targets.
Graph simplify_for(Graph graph, const Placement& placement);

}  // namespace brink
