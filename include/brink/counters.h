#pragma once

#include "brink/tensor_info.h"

namespace brink {

/// A step that a device ran, or a node of the source model that has no step of its own.
struct Counter {
  enum class Status : std::uint8_t {
    executed,  ///< A kernel runs it.
    fused,     ///< The step `fused_into` covers it, and has its time.
    folded,    ///< Nothing is left of it at run time.
  };

  /// A step is named after its main source node, so the steps of one node share a name. One that a device added is
  /// named as in "Reorder(image)" or "Reorder(for conv1)".
  std::string name;
  std::string op;
  /// Empty if it was folded, as is the kernel.
  std::string device;
  std::string kernel;
  /// What the kernel computes in. Nothing if it was folded.
  std::optional<ElementType> precision;
  Status status = Status::executed;
  /// The mean for one inference, as are runs, flops and bytes.
  double time_us = 0;
  /// The source nodes that it covers.
  std::vector<std::string> origins;
  std::string fused_into = {};
  /// More than 1 inside a loop. A branch that was never taken counts as fused into its If, with no runs.
  double runs = 0;

  // The rest is set only for a step that was executed.

  /// The kernel's arithmetic, a multiply-add being two, and the size of its operands and results. 0 if not known.
  double flops = 0;
  double bytes = 0;
  /// The type and shape of its first result, the first time that it ran.
  std::optional<TensorInfo> result = {};
  /// The steps that feed it, by position among the counters.
  std::vector<std::size_t> inputs = {};
  /// The model's inputs that it reads, and the outputs that it gives.
  std::vector<std::string> model_inputs = {};
  std::vector<std::string> model_outputs = {};
};

std::string to_string(Counter::Status status);

}  // namespace brink
