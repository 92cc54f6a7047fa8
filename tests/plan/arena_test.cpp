#include "plan/arena.h"

#include "support/tensors.h"

namespace brink {
namespace {

TEST(Arena, AChainNeedsRoomForTwoNeighbours) {
  const std::vector<Lifetime> chain{{640, 0, 1}, {1280, 1, 2}, {640, 2, 3}, {64, 3, 4}};
  EXPECT_EQ(plan_arena(chain).bytes, 1920);
}

TEST(Arena, ManyBlocksInUseAtOnceLeaveRoomForAChainOnTop) {
  constexpr size_t kKept = 20000;
  testing::Random random(1);
  std::vector<Lifetime> blocks;
  int64_t kept_bytes = 0;
  for (size_t i = 0; i < kKept; ++i) {
    kept_bytes += blocks.emplace_back(64 * random.integer(2, 50), i, 3 * kKept - i).bytes;
    blocks.push_back({64, kKept + i, kKept + i + 1});
  }
  EXPECT_EQ(plan_arena(blocks).bytes, kept_bytes + 128);
}

TEST(Arena, BlocksInUseTogetherNeverOverlap) {
  testing::Random random(1);
  std::vector<Lifetime> blocks;
  for (int i = 0; i < 400; ++i) {
    const auto first = static_cast<size_t>(random.integer(0, 300));
    blocks.push_back({random.integer(0, 5000), first, first + random.pick<size_t>({0, 1, 2, 150})});
  }
  const ArenaPlan plan = plan_arena(blocks);
  for (size_t a = 0; a < blocks.size(); ++a) {
    ASSERT_EQ(plan.offsets[a] % 64, 0);
    ASSERT_LE(plan.offsets[a] + blocks[a].bytes, plan.bytes);
    for (size_t b = 0; b < a; ++b) {
      if (blocks[a].first_step > blocks[b].last_step || blocks[b].first_step > blocks[a].last_step) continue;
      ASSERT_TRUE(plan.offsets[a] + blocks[a].bytes <= plan.offsets[b] ||
                  plan.offsets[b] + blocks[b].bytes <= plan.offsets[a]);
    }
  }
}

}  // namespace
}  // namespace brink
