#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace brink::formats {

/// A node of a graph that is listed in an order in which it can run. Its edges lead to earlier positions.
struct Vertex {
  bool is_chosen = false;
  std::vector<size_t> reads = {};
  /// Those that it must come after, and so cannot share a piece with.
  std::vector<size_t> follows = {};
};

/// Joins chosen neighbours wherever the result would not depend on itself. Returns every position once, in groups that
/// can run in this order: a piece's nodes in their own order, and each other node by itself.
std::vector<std::vector<size_t>> group_neighbours(std::span<const Vertex> vertices);

}  // namespace brink::formats
