#include "execute/arena.h"

#include <algorithm>

#include "base/memory.h"
#include "base/pages.h"

namespace brink {

void Arena::grow(int64_t bytes) {
  if (bytes > capacity_ || !memory_) {
    memory_.reset();  // The old block and the new are never held together.
    used_ = capacity_ = 0;
    // The spare part takes no memory until it is touched. It saves moving at each token of a growing sequence.
    const int64_t capacity = bytes + std::min<int64_t>(bytes / 2, 256 << 20);
    memory_ = allocate_zeroed(capacity);
    capacity_ = capacity;
  }
  // Not all of a vast arena, which would hold up a request that may never run.
  claim_huge_pages(memory_.get(), used_ / kHugePageBytes * kHugePageBytes, std::min<int64_t>(bytes, 256 << 20));
  used_ = bytes;
}

void Arena::release() {
  memory_.reset();
  used_ = capacity_ = 0;
  pool_.release();
  for (const auto& [device, memory] : device_memory_) memory->release();
}

}  // namespace brink
