#pragma once

#include "devices/common/loops.h"
#include "devices/cpu/bands.h"
#include "plan/device.h"

namespace brink::cpu {

/// Where a request keeps one state.
struct StateLayout {
  Tensor initial;
  /// The present value. Its buffer starts at the value's first element.
  View value;
  /// An ordinary state's next value is written to this buffer, and the two change places after each inference.
  std::optional<std::int32_t> next_buffer = {};
  /// A history lies in a longer buffer, time outermost. Each inference appends this much, and the value slides on.
  int64_t appended_bytes = 0;
};

/// Where and when the value of a Probe lies in memory.
struct ProbePlace {
  View view;
  /// How many actions have run by then.
  size_t after = 0;
  bool is_writable = false;
  /// Brings up to date what the kernel derived from the value on the way, once that has been replaced.
  Action after_write = {};
};

/// A graph as a list of kernel calls. Buffers are numbered: the inputs, the outputs, then the rest.
class CpuProgram final : public Program {
 public:
  explicit CpuProgram(ThreadPool& threads) : pool(&threads) {}

  std::span<const StepInfo> steps() const override { return step_infos; }
  std::span<const Probe> probes() const override { return probe_infos; }
  std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& arena) const override;

  ThreadPool* pool;
  std::vector<StepInfo> step_infos;
  /// In order, each with the index of its step.
  std::vector<std::pair<Action, size_t>> actions;
  /// In order, each with the index of the first of the actions that it stands for.
  std::vector<std::pair<BandChain, size_t>> chains;
  /// The buffers within the chains, with the bytes that they would take whole.
  std::vector<std::pair<std::int32_t, int64_t>> banded;
  std::vector<Probe> probe_infos;
  /// One for each probe, in the order in which they come.
  std::vector<ProbePlace> probe_places;
  size_t buffer_count = 0;
  std::vector<std::pair<std::int32_t, Tensor>> constants;
  /// Buffers, and their offsets in a request's arena.
  std::vector<std::pair<std::int32_t, int64_t>> temporaries;
  int64_t arena_bytes = 0;
  std::vector<StateLayout> states;
};

}  // namespace brink::cpu
