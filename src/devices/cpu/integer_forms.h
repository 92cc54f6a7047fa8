#pragma once

#include "graph/graph.h"

namespace brink::cpu {

/// A quantised Concat becomes a change of scale for each part that needs one, which is then written in its place.
/// What has no integer kernel runs in f32 between two conversions, where the counters show it.
Graph for_integer_kernels(Graph graph);

}  // namespace brink::cpu
