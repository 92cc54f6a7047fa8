#include "devices/common/weight_cache.h"

#include <algorithm>
#include <utility>

#include "base/integers.h"
#include "base/memory.h"
#include "base/pages.h"
#include "base/text.h"

namespace brink {

bool WeightCache::Entry::is_live() const {
  return !result.expired() &&
         std::none_of(owners.begin(), owners.end(), [](const auto& owner) { return owner.expired(); });
}

Tensor WeightCache::allocate(ElementType type, int64_t count) {
  // Only what is touched of a slab takes memory, but that in pieces of 2 MiB, which a small model does without.
  constexpr int64_t kSlabBytes = 64 << 20;
  constexpr int64_t kSmallModelBytes = 1 << 20;
  const int64_t bytes = round_up(checked_multiply(count, static_cast<int64_t>(size_of(type))), kAlignment);
  allocated_ += std::min(bytes, kSlabBytes);
  if (allocated_ <= kSmallModelBytes || bytes > kSlabBytes / 4) {
    Tensor own(type, {count});
    claim_huge_pages(own.data(), 0, own.size_bytes());
    return own;
  }
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (!slab || slab_used_ + bytes > kSlabBytes) {
    slab_ = slab = allocate_zeroed(kSlabBytes);
    slab_used_ = 0;
  }
  claim_huge_pages(slab.get(), slab_used_, round_up(slab_used_ + bytes, kHugePageBytes));
  return Tensor::wrap(type, {count}, slab.get() + std::exchange(slab_used_, slab_used_ + bytes), slab);
}

Tensor WeightCache::get(std::string key, const std::vector<Tensor>& sources, const std::function<Tensor()>& make) {
  for (const Tensor& source : sources) key += format(" {}@{}", source, reinterpret_cast<std::uintptr_t>(source.data()));
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= size_to_sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return !entry.second.is_live(); });
    size_to_sweep_at_ = 2 * entries_.size() + 64;
  }
  Entry& entry = entries_[key];
  std::shared_ptr<const Tensor> result = entry.is_live() ? entry.result.lock() : nullptr;
  if (!result) {
    result = std::make_shared<const Tensor>(make());
    entry = {.result = result};
    for (const Tensor& source : sources) entry.owners.emplace_back(source.owner());
  }
  return Tensor::wrap(result->type(), result->shape(), result->data(), result);
}

}  // namespace brink
