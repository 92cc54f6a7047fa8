#pragma once

#include <atomic>
#include <cstdint>

namespace brink {

/// For a reason to stop that sets no flag, such as a signal that Python has yet to handle. While it lives, work on this
/// thread asks it about ten times a second, at a throw_if_cancelled(). Once it has said to stop, it is not asked again.
class StopWatcher {
 public:
  StopWatcher();
  StopWatcher(const StopWatcher&) = delete;
  StopWatcher& operator=(const StopWatcher&) = delete;
  virtual ~StopWatcher() { current_ = outer_; }

 private:
  friend class CancellationScope;

  virtual bool should_stop() = 0;
  bool poll();

  static constinit inline thread_local StopWatcher* current_ = nullptr;
  StopWatcher* outer_;
  std::int64_t due_ns_;
  bool has_stopped_ = false;
};

/// While it lives, work on this thread stops at its next throw_if_cancelled() once `flag` is set. Null shields work
/// that has to finish, from a StopWatcher too.
class CancellationScope {
 public:
  explicit CancellationScope(const std::atomic<bool>* flag) : outer_(current_), watcher_(StopWatcher::current_) {
    current_ = flag;
    if (flag == nullptr) StopWatcher::current_ = nullptr;
  }
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope() {
    current_ = outer_;
    StopWatcher::current_ = watcher_;
  }

  static bool is_cancelled() {
    if (current_ != nullptr && current_->load(std::memory_order_relaxed)) return true;
    return StopWatcher::current_ != nullptr && StopWatcher::current_->poll();
  }

 private:
  static constinit inline thread_local const std::atomic<bool>* current_ = nullptr;
  const std::atomic<bool>* outer_;
  StopWatcher* watcher_;
};

[[noreturn]] void throw_cancelled();

/// Cheap enough to call before every step.
inline void throw_if_cancelled() {
  if (CancellationScope::is_cancelled()) throw_cancelled();
}

}  // namespace brink
