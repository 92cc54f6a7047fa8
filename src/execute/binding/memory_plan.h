#pragma once

#include <memory>
#include <span>

#include "base/integers.h"

namespace brink {

/// Memory that is in use from one command to another, both included.
struct Lifetime {
  int64_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

/// Where a block's temporary tensors lie in the arena. The largest is placed first, each in the smallest gap among
/// those that are in use at the same time, which takes time in the logarithm of the commands.
class MemoryPlan {
 public:
  /// With whole buffers, a tensor starts one of several buffers, and its offset is that buffer's index.
  explicit MemoryPlan(bool has_whole_buffers = false);
  ~MemoryPlan();

  /// Keeps the offsets if each tensor still fits its place. Otherwise it plans again; and from the second time on
  /// leaves each tensor a little room to grow, unless only that would exceed `capacity`.
  void update(std::span<const Lifetime> lifetimes, int64_t capacity = 0);

  /// Aligned to kAlignment.
  int64_t offset(size_t index) const { return index < offsets_.size() ? offsets_[index] : 0; }
  int64_t bytes() const { return bytes_; }
  /// Of a whole buffer. None is larger than one before it.
  int64_t buffer_bytes(size_t index) const { return buffer_bytes_[index]; }

 private:
  class Occupancy;

  bool fits(std::span<const Lifetime> lifetimes) const;
  void place();

  /// What each offset is good for.
  PooledVector<Lifetime> places_;
  PooledVector<int64_t> offsets_;
  PooledVector<int64_t> buffer_bytes_;
  int64_t bytes_ = 0;
  bool has_whole_buffers_;
  bool is_planned_ = false;
  /// Kept, so that planning again allocates nothing.
  std::unique_ptr<Occupancy> occupancy_;
};

}  // namespace brink
