#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace brink {

namespace {

constexpr int kPopulateWrite = 23;  // Linux has it since 5.14, and older headers lack its name.

}  // namespace

void claim_pages(std::byte* block, std::size_t bytes) {
  if (bytes >= kMappedBytes) madvise(block, bytes, kPopulateWrite);
}

void drop_pages(std::string_view part) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = (page - reinterpret_cast<std::uintptr_t>(part.data()) % page) % page;
  if (part.size() < lead + page) return;
  madvise(const_cast<char*>(part.data()) + lead, (part.size() - lead) / page * page, MADV_DONTNEED);
}

void claim_huge_pages(std::byte* block, std::size_t from, std::size_t to, bool insists) {
  // A huge page takes a tenth of a millisecond, unless the system must first compact its memory, or a hypervisor has
  // taken the free ones away. Then small pages are several times quicker, and the system merges them later by itself.
  constexpr std::chrono::milliseconds kSlow{2};
  constexpr int kMostSlowPages = 2;
  static std::atomic<int> slow_pages = 0;
  for (std::size_t page = (from + kHugePageBytes - 1) / kHugePageBytes; page < to / kHugePageBytes; ++page) {
    std::byte* start = block + page * kHugePageBytes;
    const bool stays_small = !insists && slow_pages >= kMostSlowPages;
    if (stays_small && madvise(start, kHugePageBytes, kPopulateWrite) != 0) return;
    madvise(start, kHugePageBytes, MADV_HUGEPAGE);
    if (stays_small) continue;
    const auto before = std::chrono::steady_clock::now();
    madvise(start, kHugePageBytes, kPopulateWrite);
    if (std::chrono::steady_clock::now() - before > kSlow) ++slow_pages;
  }
}

}  // namespace brink
