#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/threads/thread.h"

namespace brink {

/// The cores that this process may use, by its affinity mask and its cgroup's quota.
int usable_cores();
/// The whole cores that the tightest quota of the process's cgroups and their parents allows, in version 1 or 2.
/// `root` goes before /proc and /sys.
std::optional<int> cgroup_cores(const std::string& root = "");

/// Flushing counts denormal floats as zero. That changes results, but each costs some processors a hundred cycles.
enum class Denormals : std::uint8_t { kept, flushed };

/// Sets this thread's treatment of denormals while it lives, whatever the program or another library had chosen.
class DenormalScope {
 public:
  explicit DenormalScope(Denormals denormals);
  DenormalScope(const DenormalScope&) = delete;
  DenormalScope& operator=(const DenormalScope&) = delete;
  ~DenormalScope();

 private:
  /// The bits of the mode that it changed.
  std::uint64_t flipped_ = 0;
};

/// Threads that help one caller at a time with a loop. They spin between loops that follow closely, and otherwise
/// sleep.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads, Denormals denormals = Denormals::kept);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(unclaimed_.size()); }
  /// The helpers' mode. A caller sets its own.
  Denormals denormals() const { return denormals_; }

  /// Calls task(index, thread) for every index below `count`; `task` must not throw. Calls that run at once have
  /// different `thread`s, all below threads(). Each thread starts on its own run of indices, so that it meets the data
  /// that it left in its cache, and then helps the others. If the pool is busy, the caller does all the work itself.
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

  /// How many of one thread's indices nobody has taken.
  struct alignas(64) Unclaimed {
    std::atomic<std::int64_t> count = 0;
  };

  void share(std::int64_t count, const void* task, Call call);
  /// The first of a thread's indices.
  std::int64_t first_of(int thread) const { return (count_ * thread + threads() - 1) / threads(); }
  void work(int thread);
  void help(int thread);
  void stop();

  Denormals denormals_;
  std::vector<Thread> helpers_;
  std::atomic<bool> busy_ = false;
  // The loop. A thread reads these only while it holds a task, and they change only when none is unfinished.
  const void* task_ = nullptr;
  Call call_ = nullptr;
  std::int64_t count_ = 0;

  std::vector<Unclaimed> unclaimed_;
  alignas(64) std::atomic<std::int64_t> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<int> alarm_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace brink
