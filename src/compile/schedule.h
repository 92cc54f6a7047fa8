#pragma once

#include "compile/sites.h"

namespace brink {

/// Orders the nodes that are not folded into turns, each of which reads only from itself and from
/// earlier ones. A turn has the indices, ascending, of nodes with one target, or of one node for the host. With two
/// targets and no host nodes no order has fewer turns; in general that is a shortest common supersequence, and this is
/// the critical-path heuristic for it.
std::vector<std::vector<size_t>> schedule(const Graph& graph, std::span<const Site> sites);

}  // namespace brink
