#include "api/request/worker.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/errors.h"

namespace brink {
namespace {

// Added to the clock, a longer timeout could overflow.
constexpr std::chrono::nanoseconds kLongestTimeout = std::chrono::years(100);

template <class Action>
std::exception_ptr thrown_by(const Action& action) {
  try {
    action();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

struct Worker::Shared {
  explicit Shared(std::function<void()> work) : job(std::move(work)) {}

  std::function<void()> job;
  std::mutex mutex;
  std::condition_variable changed;
  /// Written under the mutex, but read without it by every call on a request.
  std::atomic<bool> busy = false;
  bool in_callback = false;
  bool stopping = false;
  Callback on_done;
  std::exception_ptr job_error;
  std::exception_ptr callback_error;
};

Worker::Worker(std::function<void()> job)
    : shared_(std::make_shared<Shared>(std::move(job))), thread_([shared = shared_] { serve(shared); }) {}

void Worker::serve(const std::shared_ptr<Shared>& shared) {
  std::unique_lock lock(shared->mutex);
  while (true) {
    shared->changed.wait(lock, [&] { return shared->busy || shared->stopping; });
    if (!shared->busy) return;
    Callback on_done = std::exchange(shared->on_done, nullptr);
    lock.unlock();
    const std::exception_ptr job_error = thrown_by(shared->job);

    lock.lock();
    shared->job_error = job_error;
    shared->in_callback = true;
    shared->busy = false;
    lock.unlock();
    const std::exception_ptr callback_error = on_done ? thrown_by([&] { on_done(job_error); }) : nullptr;
    on_done = nullptr;  // What it captured may be the last owner of the worker, whose stop() takes the lock.

    lock.lock();
    if (callback_error) shared->callback_error = callback_error;
    shared->in_callback = false;
    shared->changed.notify_all();
  }
}

bool Worker::is_busy() const { return shared_->busy; }

void Worker::start(Callback on_done) {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->stopping) return;
  shared_->on_done = std::move(on_done);
  shared_->busy = true;
  shared_->changed.notify_all();
}

bool Worker::wait(std::optional<std::chrono::nanoseconds> timeout) {
  if (thread_.is_calling()) throw InvalidArgument("a request's callback cannot wait for that request");
  if (is_inherited()) {
    if (!is_busy()) return true;
    throw InvalidArgument("the request was running when this process was forked\n  hint: create a new request");
  }
  std::unique_lock lock(shared_->mutex);
  const auto is_idle = [&] { return !shared_->busy && !shared_->in_callback; };
  if (!timeout) {
    shared_->changed.wait(lock, is_idle);
  } else if (!shared_->changed.wait_for(lock, std::min(*timeout, kLongestTimeout), is_idle)) {
    return false;
  }
  const std::exception_ptr job_error = std::exchange(shared_->job_error, nullptr);
  const std::exception_ptr callback_error = std::exchange(shared_->callback_error, nullptr);
  if (job_error || callback_error) std::rethrow_exception(callback_error ? callback_error : job_error);
  return true;
}

void Worker::stop() {
  if (!is_inherited()) {
    const std::lock_guard lock(shared_->mutex);
    shared_->stopping = true;
    if (thread_.is_calling()) shared_->busy = false;  // A job that the callback started would outlive its request.
    shared_->changed.notify_all();
  }
  thread_.finish();
}

}  // namespace brink
