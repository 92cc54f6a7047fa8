#pragma once

#include "formats/ir/read/node_reader.h"

namespace brink::formats::ir {

/// AdaptiveAvgPool and AdaptiveMaxPool.
ValueIds adaptive_pool(NodeReader& n);

}  // namespace brink::formats::ir
