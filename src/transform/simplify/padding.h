#pragma once

#include "graph/graph.h"

namespace brink::simplification {

/// The Conv or AveragePool that gives, from the input of `pad`, what `op` gives from its result. Nothing unless `pad`
/// only adds `zero` around the spatial axes; for quantised data that is the zero point.
std::optional<Op> with_pad_taken_in(const Graph& graph, const Op& op, const Node& pad, int64_t zero = 0);

}  // namespace brink::simplification
