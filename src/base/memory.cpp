#include "base/memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
#include <new>

#include "base/pages.h"

namespace brink {
namespace {

// AddressSanitizer guards only the heap.
#ifdef BRINK_SANITIZED
constexpr bool kMapsLargeBlocks = false;
#else
constexpr bool kMapsLargeBlocks = true;
#endif

struct Unmapping {
  void* start;
  std::size_t bytes;

  void operator()(std::byte*) const { munmap(start, bytes); }
};

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(std::size_t bytes) {
  if (kMapsLargeBlocks && bytes >= kMappedBytes) {
    // A huge page must start at a multiple of its size. What is skipped to get there is never touched.
    const bool is_huge = bytes >= kHugePageBytes;
    const std::size_t mapped = bytes + (is_huge ? kHugePageBytes : 0);
    void* block =
        mapped < bytes ? MAP_FAILED : mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    auto* start = static_cast<std::byte*>(block);
    if (is_huge) start += -reinterpret_cast<std::uintptr_t>(block) % kHugePageBytes;
    return {start, Unmapping{block, mapped}};
  }
  auto* block = static_cast<std::byte*>(operator new(bytes, std::align_val_t{kAlignment}));
  std::memset(block, 0, bytes);
  return {block, [](std::byte* owned) { operator delete(owned, std::align_val_t{kAlignment}); }};
}

bool is_own_mapping(const std::shared_ptr<const void>& block) {
  return block.use_count() == 1 && std::get_deleter<Unmapping>(block) != nullptr;
}

}  // namespace brink
