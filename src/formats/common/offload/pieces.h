#pragma once

#include "formats/common/import/node_importer.h"

namespace brink::formats {

/// Imports the nodes that context.options.offloader chooses as pieces, and has `importer` import the others.
void import_with_pieces(const ImportContext& context, const NodeOrder& order, NodeImporter& importer, Cutter& cutter);

/// Emits the node if it is a piece that a converted model holds, as an opaque node unless the options allow offloading.
std::optional<ValueIds> import_stored_piece(const ImportContext& context, size_t node, const ValueIds& inputs);

}  // namespace brink::formats
