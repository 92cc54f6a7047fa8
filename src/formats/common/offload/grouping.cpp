#include "formats/common/offload/grouping.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace brink::formats {
namespace {

class Grouper {
 public:
  explicit Grouper(std::span<const Vertex> vertices)
      : vertices_(vertices), group_of_(vertices.size()), members_(vertices.size()) {
    std::iota(group_of_.begin(), group_of_.end(), 0);
    for (size_t i = 0; i < vertices.size(); ++i) members_[i] = {i};
  }

  std::vector<std::vector<size_t>> run() {
    // A path that leaves the chosen nodes ends on a higher level. So neighbours on one level can be joined unseen,
    // which leaves few pairs to search a path between.
    std::vector<size_t> levels(vertices_.size());
    for (size_t i = 0; i < vertices_.size(); ++i) {
      for (const size_t read : vertices_[i].reads) {
        levels[i] = std::max(levels[i], levels[read] + (vertices_[read].is_chosen && !vertices_[i].is_chosen ? 1 : 0));
      }
      for (const size_t earlier : vertices_[i].follows) levels[i] = std::max(levels[i], levels[earlier] + 1);
    }
    join_neighbours([&](size_t read, size_t reader) { return levels[read] == levels[reader]; });
    while (
        join_neighbours([&](size_t read, size_t reader) { return !has_detour(group_of_[read], group_of_[reader]); })) {
    }
    return in_order();
  }

 private:
  /// Returns whether it joined any.
  template <class Test>
  bool join_neighbours(const Test& may_join) {
    bool has_joined = false;
    for (size_t reader = 0; reader < vertices_.size(); ++reader) {
      if (!vertices_[reader].is_chosen) continue;
      for (const size_t read : vertices_[reader].reads) {
        if (!vertices_[read].is_chosen || group_of_[read] == group_of_[reader] || !may_join(read, reader)) continue;
        join(group_of_[read], group_of_[reader]);
        has_joined = true;
      }
    }
    return has_joined;
  }

  void join(size_t kept, size_t emptied) {
    if (members_[kept].size() < members_[emptied].size()) std::swap(kept, emptied);
    for (const size_t member : members_[emptied]) {
      group_of_[member] = kept;
      members_[kept].push_back(member);
    }
    members_[emptied].clear();
  }

  /// Calls visit(group, is_read) for each edge that leaves `group`.
  template <class Visit>
  void for_each_source(size_t group, const Visit& visit) const {
    for (const size_t member : members_[group]) {
      for (const auto* edges : {&vertices_[member].reads, &vertices_[member].follows}) {
        for (const size_t source : *edges) {
          if (group_of_[source] != group) visit(group_of_[source], edges == &vertices_[member].reads);
        }
      }
    }
  }

  /// Whether `last` depends on `first` in any way but by reading it.
  bool has_detour(size_t first, size_t last) const {
    std::vector<bool> seen(vertices_.size());
    bool is_found = false;
    for (std::vector<size_t> pending{last}; !pending.empty() && !is_found;) {
      const size_t group = pending.back();
      pending.pop_back();
      for_each_source(group, [&](size_t source, bool is_read) {
        if (source == first) {
          is_found = is_found || group != last || !is_read;
        } else if (!seen[source]) {
          seen[source] = true;
          pending.push_back(source);
        }
      });
    }
    return is_found;
  }

  std::vector<std::vector<size_t>> in_order() {
    std::vector<size_t> waits_for(vertices_.size());
    std::vector<std::vector<size_t>> waiting(vertices_.size());
    // Groups by their first position, so that the order changes no more than it must.
    std::set<size_t> ready;
    for (size_t group = 0; group < members_.size(); ++group) {
      std::ranges::sort(members_[group]);
      for_each_source(group, [&](size_t source, bool) {
        ++waits_for[group];
        waiting[source].push_back(group);
      });
      if (!members_[group].empty() && waits_for[group] == 0) ready.insert(members_[group].front());
    }
    std::vector<std::vector<size_t>> groups;
    while (!ready.empty()) {
      const size_t group = group_of_[ready.extract(ready.begin()).value()];
      for (const size_t next : waiting[group]) {
        if (--waits_for[next] == 0) ready.insert(members_[next].front());
      }
      groups.push_back(std::move(members_[group]));
    }
    return groups;
  }

  std::span<const Vertex> vertices_;
  std::vector<size_t> group_of_;
  std::vector<std::vector<size_t>> members_;
};

}  // namespace

std::vector<std::vector<size_t>> group_neighbours(std::span<const Vertex> vertices) { return Grouper(vertices).run(); }

}  // namespace brink::formats
