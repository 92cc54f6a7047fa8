#pragma once

#include <cstddef>
#include <memory>

namespace brink {

/// A cache line, and the widest vector.
inline constexpr std::size_t kAlignment = 64;

/// Zeroed memory aligned to kAlignment, never null. Large blocks cost nothing until they are touched.
std::shared_ptr<std::byte> allocate_zeroed(std::size_t bytes);

}  // namespace brink
