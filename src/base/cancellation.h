#pragma once

#include <atomic>

namespace brink {

/// While it lives, work on this thread stops at its next throw_if_cancelled() once `flag` is set. Null shields work
/// that has to finish.
class CancellationScope {
 public:
  explicit CancellationScope(const std::atomic<bool>* flag) : outer_(current_) { current_ = flag; }
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope() { current_ = outer_; }

  static bool is_cancelled() { return current_ != nullptr && current_->load(std::memory_order_relaxed); }

 private:
  static constinit inline thread_local const std::atomic<bool>* current_ = nullptr;
  const std::atomic<bool>* outer_;
};

[[noreturn]] void throw_cancelled();

/// Cheap enough to call before every step.
inline void throw_if_cancelled() {
  if (CancellationScope::is_cancelled()) throw_cancelled();
}

}  // namespace brink
