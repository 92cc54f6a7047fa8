// All of a model's weights pass through here as it loads, so the loops are on the compiler's own vectors.
#include "transform/weights/exact_halves.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "base/pages.h"

namespace brink {
namespace {

using FourWords [[gnu::vector_size(16)]] = std::int32_t;
using FourFloats [[gnu::vector_size(16)]] = float;
using FourHalves [[gnu::vector_size(8)]] = std::int16_t;

/// Four codes in the low halves of their lanes, and bits that are set where a code is not exact.
struct HalfCodes {
  FourWords codes;
  FourWords lost;
};

struct AsBf16 {
  [[gnu::always_inline]] static HalfCodes of(FourWords bits) { return {bits >> 16, bits & 0xFFFF}; }
};

struct AsF16 {
  [[gnu::always_inline]] static HalfCodes of(FourWords bits) {
    constexpr std::int32_t kLeastNormal = 0x38800000;
    constexpr std::int32_t kLargest = 0x477FE000;
    const FourWords size = bits & INT32_MAX;
    // The last place of this sum is that of a denormal f16.
    const FourFloats sum = reinterpret_cast<FourFloats>(size) + 0.5F;
    const FourWords is_denormal = size < kLeastNormal;
    const FourWords codes = is_denormal ? reinterpret_cast<FourWords>(sum) & 0x3FF : (size >> 13) - ((127 - 15) << 10);
    const FourWords lost =
        is_denormal ? (reinterpret_cast<FourWords>(sum - 0.5F) ^ size) : (size & 0x1FFF) | (size > kLargest);
    return {codes | (bits >> 16 & 0x8000), lost};
  }
};

/// Calls visit(index, codes, count) for each four elements from `first` up to `end`.
template <class Half, class Visit>
[[gnu::always_inline]] inline void for_fours(const std::byte* floats, int64_t first, int64_t end, const Visit& visit) {
  FourWords bits;
  for (; first + 4 <= end; first += 4) {
    std::memcpy(&bits, floats + first * 4, sizeof(bits));
    visit(first, Half::of(bits), 4);
  }
  if (first == end) return;
  FourWords last{};
  std::memcpy(&last, floats + first * 4, (end - first) * 4);
  visit(first, Half::of(last), end - first);
}

template <class Half>
bool is_exactly(const Tensor& floats) {
  constexpr int64_t kAtOnce = 1024;
  for (int64_t first = 0; first < floats.size(); first += kAtOnce) {
    FourWords lost{};
    for_fours<Half>(floats.data(), first, std::min(floats.size(), first + kAtOnce),
                    [&](int64_t, HalfCodes four, int64_t) __attribute__((always_inline)) { lost |= four.lost; });
    if ((lost[0] | lost[1] | lost[2] | lost[3]) != 0) return false;
  }
  return true;
}

template <class Half>
void write_halves(const std::byte* floats, int64_t first, int64_t end, std::byte* halves) {
  for_fours<Half>(floats, first, end, [&](int64_t index, HalfCodes four, int64_t count) __attribute__((always_inline)) {
    const FourHalves codes = __builtin_convertvector(four.codes, FourHalves);
    std::memcpy(halves + index * 2, &codes, count * 2);
  });
}

}  // namespace

std::optional<ElementType> exact_half_type(const Tensor& floats) {
  if (is_exactly<AsBf16>(floats)) return ElementType::bf16;
  return is_exactly<AsF16>(floats) ? std::optional(ElementType::f16) : std::nullopt;
}

Tensor in_halves(Tensor floats, ElementType type) {
  constexpr auto kAtOnce = static_cast<int64_t>(kHugePageBytes / 2);
  const bool gives_back = is_own_mapping(floats.owner());
  Tensor halves(type, floats.shape());
  for (int64_t first = 0; first < floats.size(); first += kAtOnce) {
    const int64_t end = std::min(floats.size(), first + kAtOnce);
    claim_huge_pages(halves.data(), first * 2, end * 2);
    claim_pages(halves.data() + first * 2, (end - first) * 2);
    (type == ElementType::bf16 ? write_halves<AsBf16> : write_halves<AsF16>)(floats.data(), first, end, halves.data());
    if (gives_back) drop_pages({reinterpret_cast<const char*>(floats.data()) + first * 4, (end - first) * size_t{4}});
  }
  return halves;
}

}  // namespace brink
