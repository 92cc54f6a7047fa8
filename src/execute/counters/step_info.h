#pragma once

#include "program/fact_table.h"

// How a device describes its steps to the counters.
namespace brink {

/// One unit of work that a device really runs.
struct StepInfo {
  /// The main operator, "Reorder" for a change of layout, or "Transfer" for a copy to or from the device.
  std::string op;
  std::string kernel;
  /// What it computes in.
  ElementType precision = ElementType::f32;
  /// The source nodes that it covers, the main one first.
  Origins origins;
  /// For a step that only moves a tensor: a name that the source model has for it, if any.
  std::string tensor = {};
  /// The arithmetic that the kernel does, a multiply-add being two, and the size of its operands and results.
  double flops = 0;
  double bytes = 0;
  std::optional<TensorType> result = {};
};

/// A step that runs `nodes`, the first of which is the main one. Its precision is that of its result, and its work is
/// what the operators define: correct them where the kernel differs. Where a size is open, it has no work.
StepInfo step_of(FactTable facts, std::span<const Node* const> nodes, std::string kernel);
StepInfo step_of(FactTable facts, const Node& node, std::string kernel);

inline constexpr std::string_view kReorderOp = "Reorder";
inline constexpr std::string_view kTransferOp = "Transfer";

/// A step that only moves a tensor: to another layout (kReorderOp) or to other memory (kTransferOp).
StepInfo move_step(std::string_view op, const TensorType& type, std::string tensor, std::string kernel);

}  // namespace brink
