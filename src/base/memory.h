#pragma once

#include <cstddef>
#include <memory>

namespace brink {

/// A cache line, and the widest vector.
inline constexpr std::size_t kAlignment = 64;

/// Zeroed memory aligned to kAlignment, never null. Large blocks cost nothing until they are touched.
std::shared_ptr<std::byte> allocate_zeroed(std::size_t bytes);
/// Whether nothing else holds the block, and it came straight from the system, so that drop_pages() frees parts of it.
bool is_own_mapping(const std::shared_ptr<const void>& block);

}  // namespace brink
