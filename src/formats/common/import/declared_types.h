#pragma once

#include "formats/common/import/context.h"
#include "graph/operators/custom.h"

namespace brink::formats {

/// What the file says of a node's operands and results, for a custom operator that has no shape rule of its own.
ops::DeclaredTypes declared_types(const ImportContext& context, const SourceNode& node, const ValueIds& inputs);

}  // namespace brink::formats
