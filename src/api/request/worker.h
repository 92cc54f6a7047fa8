#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>

#include "base/threads/thread.h"

namespace brink {

/// A thread that runs one job again and again, each time followed by a callback.
class Worker {
 public:
  using Callback = std::function<void(std::exception_ptr)>;

  explicit Worker(std::function<void()> job);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// From start() until the job has ended, which is before its callback begins.
  bool is_busy() const;
  /// In a forked child the worker has no thread.
  bool is_inherited() const { return thread_.is_inherited(); }
  /// Only while neither busy nor inherited. The callback gets what the job threw.
  void start(Callback on_done);
  /// Waits for the job and its callback, and throws what either threw. False if `timeout` passes first.
  bool wait(std::optional<std::chrono::nanoseconds> timeout);
  /// Lets a started job end, and starts no other. A callback may call it too.
  void stop();

 private:
  struct Shared;
  static void serve(const std::shared_ptr<Shared>& shared);

  /// The thread has a share of its own, since a callback may destroy the worker.
  std::shared_ptr<Shared> shared_;
  Thread thread_;
};

}  // namespace brink
