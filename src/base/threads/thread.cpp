#include "base/threads/thread.h"

#include <pthread.h>

#include <tuple>
#include <utility>

namespace brink {
namespace {

/// How many forks lie between this process and the first that asked. Cheaper than getpid().
int fork_depth() {
  static int depth = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

}  // namespace

Thread::Thread(std::function<void()> work)
    : forks_(fork_depth()), handle_(std::make_unique<std::thread>(std::move(work))), id_(handle_->get_id()) {}

bool Thread::is_inherited() const { return forks_ != fork_depth(); }

void Thread::finish() {
  if (!handle_) return;
  if (is_inherited()) {
    // The C library may have given this handle to a new thread, which joining or detaching would hit.
    std::ignore = handle_.release();
    return;
  }
  is_calling() ? handle_->detach() : handle_->join();
  handle_.reset();
}

}  // namespace brink
