#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace brink {

/// A thread whose handle is safe to drop in a forked child, where the thread itself does not exist.
class Thread {
 public:
  explicit Thread(std::function<void()> work);
  Thread(Thread&&) = default;
  Thread& operator=(Thread&&) = delete;
  ~Thread() { finish(); }

  /// Whether it runs in a process that this one was forked from.
  bool is_inherited() const;
  bool is_calling() const { return std::this_thread::get_id() == id_ && !is_inherited(); }
  /// Waits for the work to end. Called by the work itself, it lets that run on.
  void finish();

 private:
  int forks_;
  std::unique_ptr<std::thread> handle_;
  std::thread::id id_;
};

}  // namespace brink
