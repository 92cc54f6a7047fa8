#pragma once

#include <set>

#include "graph/graph.h"

namespace brink::offload {

/// The nodes that the entries of OffloadOptions::nodes choose by type and by name.
class Selection {
 public:
  /// Throws InvalidArgument for an entry that is no pattern.
  explicit Selection(const std::vector<std::string>& entries);
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;
  ~Selection();

  bool has_auto() const { return has_auto_; }

  /// Comes before chooses() for the nodes of each graph: an entry that is one of their types stands for that alone.
  void meet(const Origins& nodes);
  bool chooses(const Origin& node);
  /// Throws InvalidArgument, with the nearest names and types that were met, for an entry that has chosen nothing.
  void require_all_used() const;

 private:
  struct Pattern;

  std::vector<Pattern> patterns_;
  bool has_auto_ = false;
  bool has_met_graph_ = false;
  std::set<std::string> words_met_;
};

}  // namespace brink::offload
