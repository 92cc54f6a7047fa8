#include "execute/gpu/peaks.h"

#include <chrono>
#include <cmath>

#include "execute/gpu/elementwise.h"

namespace brink::gpu {
namespace {

/// The best of a few runs. The first also pays for whatever the driver puts off.
double best_seconds(Assembler& assembler) {
  const auto program = assembler.finish();
  const auto execution = program->instantiate(std::make_shared<Arena>());
  double best = HUGE_VAL;
  for (int run = 0; run < 3; ++run) {
    const auto start = std::chrono::steady_clock::now();
    execution->run({}, {}, {});
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

double measure_flops(Machine& machine) {
  constexpr int kChains = 16;
  constexpr double kLongEnoughSeconds = 0.01;
  const int64_t items = machine.hardware().compute_units * machine.group * 16;
  for (int rounds = 64;; rounds *= 4) {
    Assembler assembler(machine);
    const View y = assembler.temporary(ElementType::f32, {items * machine.width}, {0});
    assembler.launch({"peak"}, work_for(machine, items), {y.address}, rounds);
    const double seconds = best_seconds(assembler);
    if (seconds >= kLongEnoughSeconds || rounds >= 1 << 20)
      return 2.0 * kChains * rounds * static_cast<double>(y.size()) / seconds;
  }
}

double measure_bandwidth(Machine& machine) {
  // Larger than the caches, if there is room.
  const Hardware& hardware = machine.hardware();
  const int64_t bytes = std::min({int64_t{128} << 20, hardware.largest_buffer_bytes, hardware.memory_bytes / 16});
  Assembler assembler(machine);
  const Ints shape{bytes / static_cast<int64_t>(size_of(machine.real))};
  const View first = assembler.temporary(machine.real, shape, {0});
  const View second = assembler.temporary(machine.real, shape, {0});
  copy(assembler, first, second);
  copy(assembler, second, first);
  return 4 * static_cast<double>(bytes) / best_seconds(assembler);
}

}  // namespace brink::gpu
