#pragma once

#include "graph/operators/custom.h"

namespace brink::formats {

/// Lets a node whose operator a GPU kernel replaces run elsewhere too. brink's own translation of it, from `inputs` to
/// `outputs`, is the nodes of `graph` from `first` on. `op` gets its types, and the translation itself unless that
/// reads anything else.
void keep_builtin(ops::Custom& op, const Graph& graph, size_t first, const ValueIds& inputs, const ValueIds& outputs);

}  // namespace brink::formats
