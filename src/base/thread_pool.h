#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace brink {

/// The cores that this process may use, by its affinity mask and its cgroup's quota.
int usable_cores();

/// Treats denormal floats as zero while it lives, then restores the thread's mode. Decaying audio state is full of
/// them, and each costs some processors a hundred cycles.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t saved_ = 0;
};

/// Threads that help one caller at a time with a loop. They spin between loops that follow closely, and otherwise
/// sleep.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(helpers_.size()) + 1; }

  /// Calls task(index, thread) for every index below `count`; `task` must not throw. Calls that run at once have
  /// different `thread`s, all below threads(). If the pool is busy, the caller does all the work itself.
  template <class Task>
  void run(std::int64_t count, const Task& task) {
    if (count > 1 && !helpers_.empty() && !busy_.exchange(true, std::memory_order_acquire)) {
      share(count, &task, [](const void* erased, std::int64_t index, int thread) {
        (*static_cast<const Task*>(erased))(index, thread);
      });
      busy_.store(false, std::memory_order_release);
    } else {
      for (std::int64_t index = 0; index < count; ++index) task(index, 0);
    }
  }

 private:
  using Call = void (*)(const void* task, std::int64_t index, int thread);

  void share(std::int64_t count, const void* task, Call call);
  /// Returns whether there was anything to do.
  bool work(int thread);
  void help(int thread);
  void stop();

  std::vector<std::thread> helpers_;
  std::atomic<bool> busy_ = false;
  // The loop. A thread reads these only while it holds a task, and they change only when none is unfinished.
  const void* task_ = nullptr;
  Call call_ = nullptr;
  std::int64_t count_ = 0;

  alignas(64) std::atomic<std::int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<std::int64_t> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<int> alarm_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace brink
