#include "base/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

namespace brink {
namespace {

// From this size on, memory comes straight from the system and goes back to it when freed. malloc would keep it.
constexpr std::size_t kMappedBytes = std::size_t{1} << 18;
constexpr std::size_t kHugePageBytes = std::size_t{1} << 21;

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(std::size_t bytes) {
  if (bytes >= kMappedBytes) {
    void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    if (bytes >= kHugePageBytes) madvise(block, bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(block), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
  }
  auto* block = static_cast<std::byte*>(operator new(bytes, std::align_val_t{kAlignment}));
  std::memset(block, 0, bytes);
  return {block, [](std::byte* owned) { operator delete(owned, std::align_val_t{kAlignment}); }};
}

}  // namespace brink
