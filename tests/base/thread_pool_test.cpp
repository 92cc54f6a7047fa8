#include "base/threads/thread_pool.h"

#include <gtest/gtest.h>

#include <array>
#include <ctime>

namespace brink {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceForSeveralCallers) {
  ThreadPool pool(3);
  const auto call = [&] {
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> runs(round % 9);
      std::array<std::atomic<int>, 3> inside{};
      pool.run(std::ssize(runs), [&](std::int64_t index, int thread) {
        runs[index] += ++inside.at(thread);
        --inside.at(thread);
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  };
  std::thread other(call);
  call();
  other.join();
}

TEST(ThreadPool, SleepsWhenIdleAndWakesForWork) {
  ThreadPool pool(2);
  // Neither task can end until the other has begun.
  const auto meet = [&] {
    std::atomic<int> arrived = 0;
    pool.run(2, [&](std::int64_t, int) {
      for (++arrived; arrived < 2;) std::this_thread::yield();
    });
  };
  meet();
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
  meet();
}

TEST(DenormalScope, SetsTheModeAndRestoresIt) {
  const auto keeps_denormals = [] {
    const volatile float tiny = 1e-30F;
    const volatile float result = tiny * 1e-10F;
    return result > 0;
  };
  {
    const DenormalScope outer(Denormals::flushed);
    EXPECT_FALSE(keeps_denormals());
    {
      const DenormalScope inner(Denormals::kept);
      EXPECT_TRUE(keeps_denormals());
    }
    EXPECT_FALSE(keeps_denormals());
  }
  EXPECT_TRUE(keeps_denormals());
}

}  // namespace
}  // namespace brink
