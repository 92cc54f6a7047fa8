#include "execute/gpu/peaks.h"

#include <chrono>
#include <cmath>

#include "execute/gpu/elementwise.h"

namespace brink::gpu {
namespace {

/// The best of a few runs. The first also pays for whatever the driver puts off.
double best_seconds(Machine& machine, const Kernel& kernel, int64_t items) {
  const auto queue = machine.context().make_queue(false);
  double best = HUGE_VAL;
  for (int run = 0; run < 3; ++run) {
    const auto start = std::chrono::steady_clock::now();
    queue->launch(kernel, work_for(machine, items), true);
    queue->finish({});
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

double measure_flops(Machine& machine) {
  constexpr int kChains = 16;
  constexpr double kLongEnoughSeconds = 0.01;
  const int64_t items = machine.hardware().compute_units * machine.group * 16;
  const int64_t floats = items * machine.width;
  const SharedBuffer y = machine.context().allocate(floats * int64_t{sizeof(float)}, "measuring its speed");
  const auto kernel = machine.module_of({"peak"})->make_kernel("peak");
  kernel->set_buffer(0, *y);
  for (int rounds = 64;; rounds *= 4) {
    kernel->set_value(1, {reinterpret_cast<const char*>(&rounds), sizeof rounds});
    const double seconds = best_seconds(machine, *kernel, items);
    if (seconds >= kLongEnoughSeconds || rounds >= 1 << 20)
      return 2.0 * kChains * rounds * static_cast<double>(floats) / seconds;
  }
}

double measure_bandwidth(Machine& machine) {
  // Larger than the caches, if there is room.
  const Hardware& hardware = machine.hardware();
  const int64_t most = std::min({int64_t{128} << 20, hardware.largest_buffer_bytes, hardware.memory_bytes / 16});
  const int64_t item_bytes = machine.width * int64_t{sizeof(float)};
  const int64_t items = std::max<int64_t>(most / item_bytes / machine.group, 1) * machine.group;
  const auto allocate = [&] { return machine.context().allocate(items * item_bytes, "measuring its speed"); };
  const std::array buffers{allocate(), allocate()};
  const auto kernel = machine.module_of({"peak"})->make_kernel("peak_copy");
  // The first way gives pages to the buffer that the second reads.
  double seconds = 0;
  for (const size_t source : {0, 1}) {
    kernel->set_buffer(0, *buffers[source]);
    kernel->set_buffer(1, *buffers[1 - source]);
    seconds = best_seconds(machine, *kernel, items);
  }
  return 2 * static_cast<double>(items * item_bytes) / seconds;
}

}  // namespace brink::gpu
