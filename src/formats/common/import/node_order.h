#pragma once

#include "formats/common/import/context.h"

namespace brink::formats {

/// The nodes of a SourceGraph to import.
struct NodeOrder {
  /// Each comes after those that it reads.
  std::vector<size_t> nodes;
  /// Those that the outputs and effects need, in such an order too. The others lie before a cut, and give its type.
  std::vector<size_t> needed;
  /// By node.
  std::vector<bool> is_needed;
};

/// Throws InvalidModel if a needed node depends on itself, or reads a tensor that nothing defines.
NodeOrder order_nodes(const ImportContext& context);

}  // namespace brink::formats
