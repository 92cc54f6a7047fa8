#include "execute/binding/memory_plan.h"

#include <gtest/gtest.h>

#include <random>

namespace brink {
namespace {

int64_t bytes_for(std::span<const Lifetime> lifetimes) {
  MemoryPlan plan;
  plan.update(lifetimes);
  return plan.bytes();
}

TEST(MemoryPlan, AChainNeedsRoomForTwoNeighbours) {
  const std::vector<Lifetime> chain{{640, 0, 1}, {1280, 1, 2}, {640, 2, 3}, {64, 3, 4}};
  EXPECT_EQ(bytes_for(chain), 1920);
}

TEST(MemoryPlan, ManyBlocksInUseAtOnceLeaveRoomForAChainOnTop) {
  constexpr size_t kKept = 20000;
  std::mt19937 random(1);
  std::vector<Lifetime> blocks;
  int64_t kept_bytes = 0;
  for (size_t i = 0; i < kKept; ++i) {
    kept_bytes += blocks.emplace_back(64 * (2 + random() % 49), i, 3 * kKept - i).bytes;
    blocks.push_back({64, kKept + i, kKept + i + 1});
  }
  EXPECT_EQ(bytes_for(blocks), kept_bytes + 128);
}

TEST(MemoryPlan, BlocksInUseTogetherNeverOverlapAsTheyChange) {
  std::mt19937 random(1);
  const auto any_block = [&] {
    const size_t first = random() % 300;
    return Lifetime{static_cast<int64_t>(random() % 5000), first, first + std::array{0, 1, 2, 150}[random() % 4]};
  };
  std::vector<Lifetime> blocks(200);
  std::generate(blocks.begin(), blocks.end(), any_block);
  MemoryPlan plan;
  for (int round = 0; round < 30; ++round) {
    plan.update(blocks, plan.bytes());
    for (size_t a = 0; a < blocks.size(); ++a) {
      ASSERT_EQ(plan.offset(a) % 64, 0);
      ASSERT_LE(plan.offset(a) + blocks[a].bytes, plan.bytes());
      for (size_t b = 0; b < a; ++b) {
        if (blocks[a].first > blocks[b].last || blocks[b].first > blocks[a].last) continue;
        ASSERT_TRUE(plan.offset(a) + blocks[a].bytes <= plan.offset(b) ||
                    plan.offset(b) + blocks[b].bytes <= plan.offset(a));
      }
    }
    Lifetime& changed = blocks[random() % blocks.size()];
    changed = round % 3 == 0 ? any_block() : Lifetime{changed.bytes + 100, changed.first, changed.last};
  }
}

TEST(MemoryPlan, KeepsItsOffsetsForSmallerTensors) {
  MemoryPlan plan;
  plan.update(std::vector<Lifetime>{{640, 0, 1}, {6400, 1, 2}});
  const int64_t second = plan.offset(1);
  plan.update(std::vector<Lifetime>{{640, 0, 1}, {64, 1, 2}});
  EXPECT_EQ(plan.offset(1), second);
  EXPECT_EQ(plan.bytes(), 7040);
}

}  // namespace
}  // namespace brink
