#pragma once

#include <cstddef>
#include <string_view>

namespace brink {

/// From this size on, memory comes straight from the system and goes back to it when freed. malloc would keep it.
inline constexpr std::size_t kMappedBytes = std::size_t{1} << 18;
inline constexpr std::size_t kHugePageBytes = std::size_t{1} << 21;

/// Takes the memory for a large block from allocate_zeroed() that is about to be filled, which is quicker than a fault
/// for every 4 KiB.
void claim_pages(std::byte* block, std::size_t bytes);

/// The same for the whole huge pages that lie between two offsets. Kernels that stream through them then miss the TLB
/// far less. Where huge pages prove slow to get it takes small ones, unless it `insists`.
void claim_huge_pages(std::byte* block, std::size_t from, std::size_t to, bool insists = false);

/// Takes the whole pages of a part of a mapped file out of this process's memory. They come back if they are read
/// again.
void drop_pages(std::string_view part);

}  // namespace brink
