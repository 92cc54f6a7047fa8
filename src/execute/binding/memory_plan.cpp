#include "execute/binding/memory_plan.h"

#include <algorithm>
#include <bit>

#include "base/memory.h"

namespace brink {

struct Extent {
  int64_t begin;
  int64_t end;

  auto operator<=>(const Extent&) const = default;
};

/// Sorted, with gaps between them.
using Extents = SmallVector<Extent, 2>;

namespace {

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

/// The memory that is taken at each command, as a segment tree. Node 1 stands for all the commands, and node n for
/// those of nodes 2n and 2n + 1.
class MemoryPlan::Occupancy {
 public:
  void clear(size_t count) {
    leaves_ = std::bit_ceil(count);
    nodes_.clear();
    nodes_.resize(2 * leaves_);
  }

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
  void visit(const Lifetime& lifetime, size_t node, size_t first, size_t count, const Visit& action) {
    if (lifetime.last < first || lifetime.first >= first + count) return;
    const bool is_covered = lifetime.first <= first && lifetime.last >= first + count - 1;
    action(nodes_[node], is_covered);
    if (is_covered) return;
    visit(lifetime, 2 * node, first, count / 2, action);
    visit(lifetime, 2 * node + 1, first + count / 2, count / 2, action);
  }

  size_t leaves_ = 0;
  PooledVector<Node> nodes_;
  Extents found_;
};

MemoryPlan::MemoryPlan(bool has_whole_buffers)
    : has_whole_buffers_(has_whole_buffers), occupancy_(std::make_unique<Occupancy>()) {}
MemoryPlan::~MemoryPlan() = default;

bool MemoryPlan::fits(std::span<const Lifetime> lifetimes) const {
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    const auto& [bytes, first, last] = lifetimes[i];
    if (bytes == 0) continue;
    if (i >= places_.size() || bytes > places_[i].bytes || first < places_[i].first || last > places_[i].last)
      return false;
  }
  return true;
}

void MemoryPlan::place() {
  PooledVector<size_t> order;
  size_t commands = 0;
  for (size_t i = 0; i < places_.size(); ++i) {
    if (places_[i].bytes == 0) continue;
    places_[i].bytes = round_up(places_[i].bytes, kAlignment);
    order.push_back(i);
    commands = std::max(commands, places_[i].last + 1);
  }
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return std::pair(places_[b].bytes, a) < std::pair(places_[a].bytes, b); });
  occupancy_->clear(commands);
  offsets_.assign(places_.size(), 0);
  buffer_bytes_.clear();
  bytes_ = 0;
  for (const size_t index : order) {
    const Lifetime& lifetime = places_[index];
    const int64_t extent = has_whole_buffers_ ? 1 : lifetime.bytes;
    const int64_t offset = offsets_[index] = best_offset(occupancy_->during(lifetime), extent);
    if (!has_whole_buffers_) {
      bytes_ = std::max(bytes_, checked_add(offset, extent));
    } else if (offset == std::ssize(buffer_bytes_)) {
      bytes_ = checked_add(bytes_, buffer_bytes_.emplace_back(lifetime.bytes));
    }
    occupancy_->take(lifetime, {offset, offset + extent});
  }
}

void MemoryPlan::update(std::span<const Lifetime> lifetimes, int64_t capacity) {
  if (is_planned_ && fits(lifetimes)) return;
  constexpr int64_t kSmallBytes = 16 << 10;
  const bool has_room = std::exchange(is_planned_, false);
  const auto plan = [&](bool leaves_room) {
    places_.assign(lifetimes.begin(), lifetimes.end());
    for (Lifetime& place : places_)
      place.bytes += leaves_room ? std::min(place.bytes, kSmallBytes) + place.bytes / 32 : 0;
    place();
  };
  plan(has_room);
  if (has_room && bytes_ > capacity) {
    plan(false);
    if (bytes_ > capacity) plan(true);
  }
  is_planned_ = true;
}

}  // namespace brink
