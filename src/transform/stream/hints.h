#pragma once

#include "brink/stream_info.h"
#include "transform/stream/walk.h"

namespace brink::stream {

/// What keeps a graph from streaming. It may throw.
using BlockerFinder = std::function<std::vector<Blocker>(const Graph&, const StreamOptions&)>;

/// Each blocker's cause, with a hint of those of its suggestions that help when they are tried.
std::vector<Hint> with_tried_hints(const Graph& whole, const StreamOptions& options,
                                   const std::vector<Blocker>& blockers, const BlockerFinder& find_blockers);

}  // namespace brink::stream
