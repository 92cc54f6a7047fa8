#include "execute/cpu/peaks.h"

#include <chrono>

#include <algorithm>
#include <atomic>
#include "base/integers.h"
#include "base/memory.h"
#include "kernels/peak.h"
#include "kernels/processor.h"

namespace brink::cpu {
namespace {

/// The most work a second over several trials, since interruptions can only slow one down. `task` returns its work.
template <class Task>
double best_rate(ThreadPool& pool, int trials, int64_t tasks, const Task& task) {
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::atomic<double> work = 0;
    const auto start = std::chrono::steady_clock::now();
    pool.run(tasks, [&](int64_t index, int) { work += task(index); });
    best = std::max(best, work / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

std::optional<double> measure_arithmetic(Machine& machine, ElementType precision) {
  const auto bytes = static_cast<int64_t>(size_of(precision));
  const bool is_narrow_integer = !is_float(precision) && precision != ElementType::boolean && bytes <= 2;
  if (precision != ElementType::f32 && !is_narrow_integer) return std::nullopt;
  constexpr int64_t kRounds = 250'000;  // About a millisecond.
  return best_rate(machine.pool, 30, machine.pool.threads(), [&](int64_t) {
    return is_narrow_integer ? kernels::spin_integers(machine.traits.isa, bytes, kRounds)
                             : kernels::spin_floats(machine.traits.isa, kRounds);
  });
}

double measure_bandwidth(Machine& machine) {
  // An odd number of lines in each stream of a part, so that the streams fall in different sets of the cache.
  constexpr int64_t kPartFloats = 512 * 1023;
  constexpr int64_t kPartBytes = kPartFloats * sizeof(float);
  const int64_t bytes = std::clamp<int64_t>(4 * kernels::processor().level3_bytes, 32 << 20, 256 << 20);
  const int64_t parts = round_up(bytes / kPartBytes, machine.pool.threads());
  const std::shared_ptr<std::byte> memory = allocate_zeroed(parts * kPartBytes);
  const auto part = [&](int64_t index) { return reinterpret_cast<float*>(memory.get()) + index * kPartFloats; };
  // Pages that were never written are all one page of zeros.
  machine.pool.run(parts, [&](int64_t index, int) { std::fill_n(part(index), kPartFloats, 1.0F); });
  return best_rate(machine.pool, 6, parts, [&](int64_t index) {
    return static_cast<double>(kernels::read_through(machine.traits.isa, part(index), kPartFloats)) * sizeof(float);
  });
}

}  // namespace brink::cpu
