#pragma once

#include "graph/rewrite.h"

namespace brink {

/// A rule that drops an assertion that is known to hold, and frees the others from the layout of what they check.
ValueIds simplify_assertion(Patch& patch);

/// For the writers, whose formats have no assertions. Each becomes a small product whose shapes agree only if the
/// condition holds, so that every runtime stops there. Throws InvalidArgument for one that always fails.
Graph expand_assertions(Graph graph);

}  // namespace brink
