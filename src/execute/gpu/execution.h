#pragma once

#include "execute/execution.h"
#include "execute/gpu/binder.h"

namespace brink::gpu {

/// A block whose sizes are fixed is bound here, once. One with open sizes is bound by each of its executions.
class GpuBlock final : public LoadedBlock {
 public:
  GpuBlock(Block block, std::vector<Tensor> initial, Machine& machine, std::shared_ptr<DeviceWeights> weights,
           const UserKernels& user_kernels);

  std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& arena) const override;

 private:
  friend class GpuExecution;

  std::unique_ptr<GpuBinder> make_binder() const;

  Block block_;
  std::vector<Tensor> initial_;
  Machine* machine_;
  std::shared_ptr<DeviceWeights> weights_;
  const UserKernels* user_kernels_;
  // Only where sizes are fixed.
  std::unique_ptr<GpuBinder> binder_;
  GpuReport report_;
};

}  // namespace brink::gpu
