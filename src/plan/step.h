#pragma once

#include "plan/device.h"

// How a device describes its steps to the counters.
namespace brink {

/// A step that runs `nodes`, which are in order and the first of which is the main one. Its precision is that of its
/// result, and its work is what the operators define: correct them where the kernel differs.
StepInfo step_of(const Graph& graph, std::span<const Node* const> nodes, std::string kernel);
StepInfo step_of(const Graph& graph, const Node& node, std::string kernel);
/// A step that calls the node's evaluate(). Where that runs the user's code, its name takes the place of `kernel`.
StepInfo evaluation_step(const Graph& graph, const Node& node, std::string kernel);

inline constexpr std::string_view kReorderOp = "Reorder";
inline constexpr std::string_view kTransferOp = "Transfer";

/// A step that only moves a value: to another layout (kReorderOp) or to other memory (kTransferOp).
StepInfo move_step(std::string_view op, const Graph& graph, ValueId value, std::string kernel);

}  // namespace brink
