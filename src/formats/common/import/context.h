#pragma once

#include "formats/common/import/boundary.h"

namespace brink::formats {

/// What the steps of import_graph() share.
struct ImportContext {
  const SourceGraph& source;
  const SourceIndex& index;
  Boundary& boundary;
  Translator& translator;
  const ReadOptions& options;
  /// Emits into the graph that is being made.
  Builder& builder;
};

}  // namespace brink::formats
