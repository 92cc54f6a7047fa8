#pragma once

#include "formats/common/import/boundary.h"

namespace brink::formats {

/// The graph less everything that the cuts left behind, with the chosen inputs first. Throws InvalidArgument for a cut
/// on which no output depends.
Graph pruned(const Graph& graph, const Boundary& boundary);

}  // namespace brink::formats
