#pragma once

#include <memory>

#include "base/integers.h"

namespace brink {

/// Memory that is in use from one step to another, both included.
struct Lifetime {
  int64_t bytes = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

struct ArenaPlan {
  /// One for each lifetime, aligned to kAlignment.
  Ints offsets;
  int64_t bytes = 0;
};

/// Places the largest first, each in the smallest gap among those that are in use at the same time. Each block
/// takes time in the logarithm of the steps.
ArenaPlan plan_arena(std::span<const Lifetime> lifetimes);

/// A request's working memory, which its programs use in turn. Nothing in it lasts from one run to the next.
class Arena {
 public:
  /// At least that many bytes. Growing moves them.
  std::byte* reserve(int64_t bytes) {
    if (bytes > bytes_ || !memory_) grow(bytes);
    return memory_.get();
  }
  void release();

 private:
  void grow(int64_t bytes);

  std::shared_ptr<std::byte> memory_;
  int64_t bytes_ = 0;
};

}  // namespace brink
