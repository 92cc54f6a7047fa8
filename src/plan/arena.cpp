#include "plan/arena.h"

#include <algorithm>
#include <bit>

#include "base/memory.h"
#include "base/pages.h"

namespace brink {
namespace {

struct Extent {
  int64_t begin;
  int64_t end;

  auto operator<=>(const Extent&) const = default;
};

/// Sorted, with gaps between them.
using Extents = std::vector<Extent>;

void add_extent(Extents& extents, Extent added) {
  // Forgetting the lowest gap bounds the work for each block, however many are in use at once.
  constexpr size_t kMostExtents = 32;
  const auto first =
      std::partition_point(extents.begin(), extents.end(), [&](Extent e) { return e.end < added.begin; });
  const auto last = std::partition_point(first, extents.end(), [&](Extent e) { return e.begin <= added.end; });
  if (first != last) added = {std::min(added.begin, first->begin), std::max(added.end, (last - 1)->end)};
  extents.insert(extents.erase(first, last), added);
  if (extents.size() <= kMostExtents) return;
  extents[1].begin = extents[0].begin;
  extents.erase(extents.begin());
}

/// The memory that is taken at each step, as a segment tree. Node 1 stands for all the steps, and node n for those of
/// nodes 2n and 2n + 1.
class Occupancy {
 public:
  explicit Occupancy(size_t steps) : leaves_(std::bit_ceil(steps)), nodes_(2 * leaves_) {}

  /// Sorted, but they may overlap.
  const Extents& during(const Lifetime& lifetime) {
    found_.clear();
    visit(lifetime, 1, 0, leaves_, [&](const Node& node, bool is_covered) {
      const Extents& taken = is_covered ? node.at_times : node.throughout;
      found_.insert(found_.end(), taken.begin(), taken.end());
    });
    std::sort(found_.begin(), found_.end());
    return found_;
  }

  void take(const Lifetime& lifetime, Extent extent) {
    visit(lifetime, 1, 0, leaves_, [&](Node& node, bool is_covered) {
      add_extent(node.at_times, extent);
      if (is_covered) add_extent(node.throughout, extent);
    });
  }

 private:
  struct Node {
    Extents throughout;
    /// Of this node and those below it.
    Extents at_times;
  };

  /// Visits the highest nodes that lie within the lifetime, and those above them.
  template <class Visit>
  void visit(const Lifetime& lifetime, size_t node, size_t first_step, size_t steps, const Visit& action) {
    if (lifetime.last_step < first_step || lifetime.first_step >= first_step + steps) return;
    const bool is_covered = lifetime.first_step <= first_step && lifetime.last_step >= first_step + steps - 1;
    action(nodes_[node], is_covered);
    if (is_covered) return;
    visit(lifetime, 2 * node, first_step, steps / 2, action);
    visit(lifetime, 2 * node + 1, first_step + steps / 2, steps / 2, action);
  }

  size_t leaves_;
  std::vector<Node> nodes_;
  Extents found_;
};

/// The start of the smallest gap that is large enough, or else the end of all.
int64_t best_offset(const Extents& taken, int64_t bytes) {
  int64_t free_from = 0;
  int64_t best = -1;
  int64_t best_gap = INT64_MAX;
  for (const auto [begin, end] : taken) {
    const int64_t gap = begin - free_from;
    if (gap >= bytes && gap < best_gap) {
      best = free_from;
      best_gap = gap;
    }
    free_from = std::max(free_from, end);
  }
  return best >= 0 ? best : free_from;
}

}  // namespace

ArenaPlan plan_arena(std::span<const Lifetime> lifetimes) {
  Ints order = first_integers(lifetimes.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return lifetimes[a].bytes > lifetimes[b].bytes; });
  size_t steps = 0;
  for (const Lifetime& lifetime : lifetimes) steps = std::max(steps, lifetime.last_step + 1);

  Occupancy occupancy(steps);
  ArenaPlan plan{Ints(lifetimes.size())};
  for (const int64_t block : order) {
    const int64_t bytes = round_up(lifetimes[block].bytes, kAlignment);
    if (bytes == 0) break;
    const int64_t offset = plan.offsets[block] = best_offset(occupancy.during(lifetimes[block]), bytes);
    plan.bytes = std::max(plan.bytes, checked_add(offset, bytes));
    occupancy.take(lifetimes[block], {offset, offset + bytes});
  }
  return plan;
}

void Arena::grow(int64_t bytes) {
  release();  // The old block and the new are never held together.
  memory_ = allocate_zeroed(bytes);
  bytes_ = bytes;
  // Not all of a vast arena, which would hold up a request that may never run.
  claim_huge_pages(memory_.get(), 0, std::min<int64_t>(bytes, 256 << 20));
}

void Arena::release() {
  memory_.reset();
  bytes_ = 0;
}

}  // namespace brink
