#include "base/threads/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace brink {
namespace {

// Longer than the steps that run on the caller alone, and too short to matter to a machine that has gone idle.
constexpr std::chrono::microseconds kSpinTime{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // FTZ and DAZ.
std::uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1U << 24;  // FZ.
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t) {}
#endif

}  // namespace

DenormalScope::DenormalScope(Denormals denormals)
    : flipped_((float_mode() & kFlushBits) ^ (denormals == Denormals::flushed ? kFlushBits : 0)) {
  if (flipped_ != 0) set_float_mode(float_mode() ^ flipped_);
}

DenormalScope::~DenormalScope() {
  if (flipped_ != 0) set_float_mode(float_mode() ^ flipped_);
}

ThreadPool::ThreadPool(int threads, Denormals denormals) : denormals_(denormals), unclaimed_(std::max(threads, 1)) {
  try {
    for (int thread = 1; thread < threads; ++thread) helpers_.emplace_back([this, thread] { help(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++alarm_;
  alarm_.notify_all();
  helpers_.clear();
}

void ThreadPool::share(std::int64_t count, const void* task, Call call) {
  task_ = task;
  call_ = call;
  count_ = count;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int thread = threads(); thread-- > 0;) unclaimed_[thread].count = first_of(thread + 1) - first_of(thread);
  if (sleepers_ > 0) {
    ++alarm_;
    alarm_.notify_all();
  }
  work(0);
  for (int spins = 0; unfinished_.load(std::memory_order_acquire) > 0; ++spins) {
    // A helper that is this late has probably lost its core, perhaps to this thread.
    spins < 4096 ? relax() : std::this_thread::yield();
  }
}

void ThreadPool::work(int thread) {
  for (int turn = 0; turn < threads(); ++turn) {
    const int owner = (thread + turn) % threads();
    std::atomic<std::int64_t>& unclaimed = unclaimed_[owner].count;
    for (std::int64_t left = unclaimed.load(std::memory_order_relaxed); left > 0;) {
      if (!unclaimed.compare_exchange_weak(left, left - 1, std::memory_order_acquire, std::memory_order_relaxed))
        continue;
      call_(task_, first_of(owner + 1) - left, thread);
      unfinished_.fetch_sub(1, std::memory_order_release);
      left = unclaimed.load(std::memory_order_relaxed);
    }
  }
}

void ThreadPool::help(int thread) {
  using Clock = std::chrono::steady_clock;
  const DenormalScope mode(denormals_);
  const std::atomic<std::int64_t>& unclaimed = unclaimed_[thread].count;
  Clock::time_point last_work;
  while (!stopping_) {
    if (unclaimed.load(std::memory_order_relaxed) > 0) {
      work(thread);
      last_work = Clock::now();
    } else if (Clock::now() - last_work < kSpinTime) {
      relax();
    } else {
      const int alarm = alarm_;
      ++sleepers_;
      if (unclaimed == 0 && !stopping_) alarm_.wait(alarm);
      --sleepers_;
      last_work = Clock::now();
    }
  }
}

}  // namespace brink
