#include "execute/packed_weights.h"

#include <utility>

#include "base/memory.h"
#include "base/pages.h"

namespace brink {

Tensor PackedWeights::get(const std::vector<WeightId>& sources, std::string form, const std::function<Tensor()>& make) {
  Tensor& result = forms_[{sources, std::move(form)}];
  if (!result) result = make();
  return result;
}

Tensor PackedWeights::allocate(ElementType type, int64_t count, bool is_streamed) {
  // Only what is touched of a slab takes memory, but that in pieces of 2 MiB, which a small model does without.
  constexpr int64_t kSlabBytes = 64 << 20;
  constexpr int64_t kSmallModelBytes = 1 << 20;
  const int64_t bytes = round_up(checked_multiply(count, static_cast<int64_t>(size_of(type))), kAlignment);
  allocated_ += std::min(bytes, kSlabBytes);
  // A decoder reads its weights a third faster from huge pages, which soon repays even those that are slow to get.
  constexpr int64_t kCachedBytes = 10 << 20;
  if (is_streamed) streamed_ += std::min(bytes, kSlabBytes);
  const bool insists = is_streamed && streamed_ > kCachedBytes;
  if (allocated_ <= kSmallModelBytes || bytes > kSlabBytes / 4) {
    Tensor own(type, {count});
    claim_huge_pages(own.data(), 0, own.size_bytes(), insists);
    return own;
  }
  if (!slab_ || slab_used_ + bytes > kSlabBytes) {
    slab_ = allocate_zeroed(kSlabBytes);
    slab_used_ = 0;
  }
  claim_huge_pages(slab_.get(), slab_used_, round_up(slab_used_ + bytes, kHugePageBytes), insists);
  return Tensor::wrap(type, {count}, slab_.get() + std::exchange(slab_used_, slab_used_ + bytes), slab_);
}

}  // namespace brink
