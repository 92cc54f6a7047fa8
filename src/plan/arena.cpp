#include "plan/arena.h"

#include <algorithm>

#include "base/memory.h"

namespace brink {

ArenaPlan plan_arena(std::span<const Lifetime> lifetimes) {
  // Placed blocks are listed under each stretch of steps that they touch, so that a long model costs linear time.
  constexpr size_t kStretch = 64;
  std::vector<Ints> placed;
  const auto size_of_block = [&](int64_t block) { return round_up(lifetimes[block].bytes, kAlignment); };

  Ints order = first_integers(lifetimes.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return lifetimes[a].bytes > lifetimes[b].bytes; });
  ArenaPlan plan{Ints(lifetimes.size())};
  for (const int64_t block : order) {
    const Lifetime& lifetime = lifetimes[block];
    placed.resize(std::max(placed.size(), lifetime.last_step / kStretch + 1));
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (size_t stretch = lifetime.first_step / kStretch; stretch <= lifetime.last_step / kStretch; ++stretch) {
      for (const int64_t other : placed[stretch]) {
        if (lifetimes[other].first_step > lifetime.last_step || lifetimes[other].last_step < lifetime.first_step)
          continue;
        taken.emplace_back(plan.offsets[other], plan.offsets[other] + size_of_block(other));
      }
      placed[stretch].push_back(block);
    }
    std::sort(taken.begin(), taken.end());

    int64_t free_from = 0;
    int64_t best = -1;
    int64_t best_gap = INT64_MAX;
    for (const auto& [begin, end] : taken) {
      const int64_t gap = begin - free_from;
      if (gap >= size_of_block(block) && gap < best_gap) {
        best = free_from;
        best_gap = gap;
      }
      free_from = std::max(free_from, end);
    }
    plan.offsets[block] = best >= 0 ? best : free_from;
    plan.bytes = std::max(plan.bytes, checked_add(plan.offsets[block], size_of_block(block)));
  }
  return plan;
}

}  // namespace brink
