#pragma once

#include "graph/operators/control_flow.h"

namespace brink {

/// Runs a Loop node, with `run_body` for each iteration.
template <class RunBody>
std::vector<Tensor> run_loop(const Node& node, std::span<const Tensor> inputs, const RunBody& run_body) {
  bool iterated = false;
  std::vector<Tensor> results = node.op.as<ops::Loop>()->run(inputs, [&](std::span<const Tensor> arguments) {
    iterated = true;
    return run_body(arguments);
  });
  // With no iteration to show them, only inference knows the shapes of the stacked outputs.
  return iterated ? results : node.op.evaluate(inputs);
}

}  // namespace brink
