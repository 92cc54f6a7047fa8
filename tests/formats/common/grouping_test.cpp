#include "formats/common/offload/grouping.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <utility>

namespace brink::formats {
namespace {

using Groups = std::vector<std::vector<size_t>>;

std::vector<Vertex> random_vertices(std::mt19937& random) {
  std::vector<Vertex> vertices(1 + random() % 24);
  for (size_t i = 0; i < vertices.size(); ++i) {
    vertices[i].is_chosen = random() % 3 != 0;
    for (size_t edges = i == 0 ? 0 : random() % 4; edges > 0; --edges) {
      (random() % 12 == 0 ? vertices[i].follows : vertices[i].reads).push_back(random() % i);
    }
  }
  return vertices;
}

/// Whether groups, given as a label for each vertex, can run in any order at all.
bool can_run(const std::vector<Vertex>& vertices, const std::vector<size_t>& labels) {
  std::vector<size_t> depths(vertices.size());
  for (size_t round = 0; round <= vertices.size(); ++round) {
    const std::vector<size_t> before = depths;
    for (size_t i = 0; i < vertices.size(); ++i) {
      const auto wait_for = [&](size_t other) {
        depths[labels[i]] = std::max(depths[labels[i]], depths[labels[other]] + 1);
      };
      std::ranges::for_each(vertices[i].follows, wait_for);
      for (const size_t read : vertices[i].reads) {
        if (labels[read] != labels[i]) wait_for(read);
      }
    }
    if (depths == before) return true;
  }
  return false;
}

TEST(Grouping, KeepsTheOrderWhereItCan) {
  const std::vector<Vertex> vertices{{false}, {true, {0}}, {false}, {true, {1, 2}}, {false, {3}}, {true, {0}}};
  EXPECT_EQ(group_neighbours(vertices), (Groups{{0}, {2}, {1, 3}, {4}, {5}}));
}

TEST(Grouping, JoinsAllTheNeighboursThatCanStillRun) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::vector<Vertex> vertices = random_vertices(random);
    const Groups groups = group_neighbours(vertices);
    std::vector<size_t> labels(vertices.size(), SIZE_MAX);
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const size_t member : groups[group]) {
        ASSERT_EQ(std::exchange(labels[member], group), SIZE_MAX);
        ASSERT_TRUE(vertices[member].is_chosen || groups[group].size() == 1);
      }
    }
    for (size_t i = 0; i < vertices.size(); ++i) {
      ASSERT_NE(labels[i], SIZE_MAX);
      for (const size_t earlier : vertices[i].follows) ASSERT_LT(labels[earlier], labels[i]);
      for (const size_t read : vertices[i].reads) {
        ASSERT_LE(labels[read], labels[i]);
        if (labels[read] == labels[i] || !vertices[read].is_chosen || !vertices[i].is_chosen) continue;
        std::vector<size_t> joined = labels;
        std::ranges::replace(joined, labels[read], labels[i]);
        ASSERT_FALSE(can_run(vertices, joined));
      }
    }
  }
}

}  // namespace
}  // namespace brink::formats
