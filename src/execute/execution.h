#pragma once

#include "base/errors.h"
#include "execute/counters/probe.h"
#include "execute/counters/step_info.h"
#include "execute/executable.h"
#include "program/block.h"

namespace brink {

class Journal;
class PackedWeights;
class ThreadPool;

/// What one request needs to run a block: its binding and its working memory. Used by one thread at a time.
class Execution {
 public:
  virtual ~Execution() = default;

  /// Only for a block with states in place, before it is bound or run. For each of them, how many positions its memory
  /// has along its growth axis. Returns whether an open block must be bound again.
  virtual bool lend_states(std::span<const int64_t> /*capacities*/, Journal& /*journal*/) {
    throw InternalError("the device cannot work on a state in place");
  }
  /// Only for an open block, before each run. Gets ready for inputs of these sizes, and says whether anything changed.
  /// Throws InvalidModel if they do not fit a node; the execution can then be bound again.
  virtual bool bind(TensorRefs /*inputs*/) { return false; }
  /// Only for an open block, as it is bound.
  virtual Ints output_shape(size_t /*index*/) const { throw InternalError("the block's sizes are fixed"); }

  /// These two hold until bind() changes something.
  virtual std::span<const StepInfo> steps() = 0;
  /// The values that an observer can see. Without any, it sees the block as one step from its inputs to its outputs.
  virtual std::span<const Probe> probes() { return {}; }

  /// Reads and writes dense row-major tensors, in the block's order. No output overlaps another tensor. The
  /// states in place are the exceptions to both.
  /// Unless `step_seconds` is empty, each step's time is added to its entry.
  virtual void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                   std::span<double> step_seconds) = 0;
  /// Only for an execution with probes(). Runs the same kernels as run(), and calls `prober` for each probe on the way.
  virtual void run_probed(std::span<const std::byte* const> /*inputs*/, std::span<std::byte* const> /*outputs*/,
                          Prober& /*prober*/) {
    throw InternalError("the block has no probes");
  }

  /// Only for a block with states. Copy the state of that index as a dense row-major tensor. A state starts as
  /// its initial value. run() computes the next one and leaves the present one whole, since a later stage may yet fail.
  virtual void read_state(size_t /*index*/, std::byte* /*target*/) const { throw InternalError("no state is held"); }
  virtual void write_state(size_t /*index*/, const std::byte* /*source*/) { throw InternalError("no state is held"); }
  /// Called once the whole inference has succeeded: the states move on to what the last run() computed.
  virtual void commit_state() {}
};

/// A block with its weights ready for one device. Immutable, and shared between requests; it outlives its executions.
class LoadedBlock {
 public:
  virtual ~LoadedBlock() = default;
  /// An execution that works in the host's memory takes it from `arena`.
  virtual std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& arena) const = 0;
};

/// The side of a device that runs programs. It outlives its blocks.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The block's constants are in its values' facts; those that are packed should be let go of at once. `initial` has
  /// the first value of each state, and `packed` is shared by all of the program's blocks for this backend.
  virtual std::unique_ptr<LoadedBlock> load(Block block, std::vector<Tensor> initial, PackedWeights& packed) = 0;
  /// What the user's kernels on the host may use. May be null.
  virtual ThreadPool* threads() { return nullptr; }
};

}  // namespace brink
