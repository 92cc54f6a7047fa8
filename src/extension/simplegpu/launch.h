#pragma once

#include "execute/gpu/user_kernel.h"
#include "graph/operators/custom.h"

namespace brink::simplegpu {

using Argument = gpu::UserArgument;
using Launch = gpu::UserLaunch;

/// For a node whose ops::Custom has `gpu`. Throws if the layer does not fit the node, naming the file and the line.
Launch plan_launch(FactTable facts, const Node& node);

/// The layers that SimpleGPU files have given to custom nodes.
class Kernels final : public gpu::UserKernels {
 public:
  bool has_kernel(const Node& node) const override {
    return node.op.is<ops::Custom>() && node.op.as<ops::Custom>()->gpu;
  }
  Launch plan(FactTable facts, const Node& node) const override { return plan_launch(facts, node); }
};

}  // namespace brink::simplegpu
