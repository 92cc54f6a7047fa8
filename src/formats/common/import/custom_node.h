#pragma once

#include "formats/common/import/context.h"

namespace brink::formats {

/// Emits a node for which the user has code, which comes before brink's own operators. Nothing for any other node.
std::optional<ValueIds> import_custom_node(const ImportContext& context, size_t node, const ValueIds& inputs);

}  // namespace brink::formats
