#pragma once

#include <cstddef>
#include <cstdint>

namespace brink::kernels {

/// One axis of a copy. Steps are in elements; the source's may be zero or negative.
struct CopyAxis {
  std::int64_t size = 1;
  std::int64_t from_step = 0;
  std::int64_t to_step = 0;
};

/// Copies a plane of elements of 1, 2, 4 or 8 bytes. The target's step is the smaller along `inner`.
void copy_plane(const std::byte* from, std::byte* to, std::size_t element_bytes, CopyAxis outer, CopyAxis inner);

}  // namespace brink::kernels
