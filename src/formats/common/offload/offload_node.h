#pragma once

#include "formats/common/offload/framework.h"
#include "graph/operators/custom.h"

// A piece is a custom node of the type Offload, whose attributes hold all that it takes to run it. So it is written to
// ONNX and IR as any custom node is. docs/offload.md describes the attributes.
namespace brink::formats {

inline constexpr std::string_view kOffloadType = "Offload";
inline constexpr std::string_view kOffloadDomain = "brink";

struct OffloadNode {
  const Framework* framework = nullptr;
  /// The bytes of a model in the framework's own format.
  Tensor model;
  ElementTypes input_types;
  /// The source nodes whose work it does.
  Origins nodes;
};

bool is_offload_node(const ops::SourceOperator& op);
ops::SourceOperator as_operator(const OffloadNode& piece);
/// Throws InvalidModel for a damaged piece, and Unsupported for one that a later brink wrote.
OffloadNode as_offload_node(const ops::SourceOperator& op);

/// The pieces of a graph and of its bodies, those that were not allowed to run included.
std::vector<OffloadNode> offload_nodes(const Graph& graph);

}  // namespace brink::formats
