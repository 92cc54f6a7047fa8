#include "base/threads/cancellation.h"

#include <ctime>
#include <utility>

#include "brink/error.h"

namespace brink {
namespace {

constexpr std::int64_t kWatchPeriodNs = 100'000'000;

/// Moves in steps of milliseconds, and is several times quicker to read than the usual clock.
std::int64_t coarse_now_ns() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

StopWatcher::StopWatcher() : outer_(std::exchange(current_, this)), due_ns_(coarse_now_ns() + kWatchPeriodNs) {}

bool StopWatcher::poll() {
  if (!has_stopped_ && coarse_now_ns() >= due_ns_) {
    has_stopped_ = should_stop();
    due_ns_ = coarse_now_ns() + kWatchPeriodNs;
  }
  return has_stopped_;
}

void throw_cancelled() { throw Error(Error::Kind::cancelled, "the inference was cancelled"); }

}  // namespace brink
