#pragma once

#include "execute/cpu/binder.h"
#include "execute/execution.h"

namespace brink::cpu {

/// A block with its weights packed for this processor.
class CpuBlock final : public LoadedBlock {
 public:
  CpuBlock(Block source, std::vector<Tensor> initial, Machine& for_machine, PackedWeights& packed);

  std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& arena) const override;

  Machine* machine;
  Block block;
  std::vector<Tensor> initial_states;
  /// By step.
  std::vector<PreparedWeights> prepared;
  /// The one binding of a block with fixed sizes. For an open block, each execution has its own.
  std::unique_ptr<CpuBinder> fixed;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, const CpuTraits& traits, Denormals denormals)
      : machine_{traits, ThreadPool(threads, denormals)} {}

  std::unique_ptr<LoadedBlock> load(Block block, std::vector<Tensor> initial, PackedWeights& packed) override {
    return std::make_unique<CpuBlock>(std::move(block), std::move(initial), machine_, packed);
  }
  ThreadPool* threads() override { return &machine_.pool; }
  Machine& machine() { return machine_; }

 private:
  Machine machine_;
};

}  // namespace brink::cpu
