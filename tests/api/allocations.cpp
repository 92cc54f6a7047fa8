#include "api/allocations.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::int64_t> allocations;
std::atomic<std::int64_t> failing_allocation = -1;
std::atomic<std::size_t> largest_allocation = SIZE_MAX;

template <class T>
void with_value(std::atomic<T>& setting, T value, const std::function<void()>& action) {
  const T before = setting.exchange(value);
  try {
    action();
  } catch (...) {
    setting = before;
    throw;
  }
  setting = before;
}

void* allocate(std::size_t bytes, std::size_t alignment) {
  // Relaxed, so that the counting orders nothing that ThreadSanitizer should see as a race.
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (allocations.fetch_add(1, kRelaxed) == failing_allocation.load(kRelaxed)) throw std::bad_alloc();
  if (bytes > largest_allocation.load(kRelaxed)) throw std::bad_alloc();
  void* block = nullptr;
  if (posix_memalign(&block, std::max(alignment, alignof(std::max_align_t)), bytes) != 0) throw std::bad_alloc();
  return block;
}

}  // namespace

void* operator new(std::size_t bytes) { return allocate(bytes, 1); }
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  try {
    return allocate(bytes, 1);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t) noexcept { std::free(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { std::free(block); }

namespace brink::testing {

std::int64_t allocations_in(const std::function<void()>& action) {
  const std::int64_t before = allocations;
  action();
  return allocations - before;
}

bool with_failing_allocation(std::int64_t granted, const std::function<void()>& action) {
  const std::int64_t failing = allocations + granted;
  with_value(failing_allocation, failing, action);
  return allocations > failing;
}

void with_largest_allocation(std::size_t bytes, const std::function<void()>& action) {
  with_value(largest_allocation, bytes, action);
}

}  // namespace brink::testing
