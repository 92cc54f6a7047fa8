#pragma once

#include "execute/counters/probe.h"
#include "execute/counters/step_info.h"
#include "graph/graph.h"

// What counters and observers are told of the nodes and values of a graph.
namespace brink {

/// A step that calls the node's evaluate(). Where that runs the user's code, its name takes the place of `kernel`.
StepInfo evaluation_step(const Graph& graph, const Node& node, std::string kernel);
/// A step that only moves a value: to another layout (kReorderOp) or to other memory (kTransferOp).
StepInfo move_step(std::string_view op, const Graph& graph, ValueId value, std::string kernel);
/// A name that the source model has for the value, or else that of the node that computes it. May be empty.
std::string source_name_of(const Graph& graph, ValueId value);
/// The names of the source nodes of a body, and of the bodies in it.
std::vector<std::string> source_node_names(const Graph& body);

/// For a value with a static shape, stored in the graph's own type.
Probe probe_of(const Graph& graph, ValueId value, std::optional<size_t> step);
/// One for each output of the node, without its shape, which only the results may tell.
std::vector<Probe> result_probes(const Graph& graph, const Node& node);
/// The value's own quantisation, or else that of the QuantizeLinear that computes it. Null if it has none.
std::shared_ptr<const Quantization> quantization_of(const Graph& graph, ValueId value);

}  // namespace brink
