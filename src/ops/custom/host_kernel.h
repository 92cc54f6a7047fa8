#pragma once

#include "ops/custom/declared_types.h"

namespace brink {
class ThreadPool;
}

namespace brink::ops {

/// What runs one node on the host. Any number of threads may call it at once.
class HostKernel {
 public:
  virtual ~HostKernel() = default;

  /// What the counters call it.
  virtual std::string name() const = 0;
  /// Sizes and even ranks may be open, in the inputs and in the result. `declared` is what the model says of each of
  /// the node's outputs, as far as that holds for these inputs. The result has at least as many entries.
  virtual std::vector<TensorType> infer(const Inputs& inputs, const OptionalTypes& declared) const = 0;
  /// An output is already made, as zeros of its inferred type and shape, unless that shape is open: then this makes it.
  /// An empty input is one that was left out. `pool` may be null.
  virtual void compute(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool* pool) const = 0;
};

}  // namespace brink::ops
