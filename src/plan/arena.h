#pragma once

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

/// Places the largest first, each in the smallest gap among those that are in use at the same time.
ArenaPlan plan_arena(std::span<const Lifetime> lifetimes);

}  // namespace brink
