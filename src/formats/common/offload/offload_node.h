#pragma once

#include "graph/operators/custom.h"
#include "offload/framework_process.h"

// A piece is a custom node of the type Offload, whose attributes hold all that it takes to run it. So it is written to
// ONNX and IR as any custom node is. docs/offload.md describes the attributes.
namespace brink::offload {

inline constexpr std::string_view kPieceType = "Offload";
inline constexpr std::string_view kPieceDomain = "brink";

struct Piece {
  const Framework* framework = nullptr;
  /// The bytes of a model in the framework's own format.
  Tensor model;
  ElementTypes input_types;
  /// The source nodes whose work it does.
  Origins nodes;
};

bool is_piece(const ops::SourceOperator& op);
ops::SourceOperator as_operator(const Piece& piece);
/// Throws InvalidModel for a damaged piece, and Unsupported for one that a later brink wrote.
Piece as_piece(const ops::SourceOperator& op);

/// Runs the piece in `worker`, and asks that for the types of its outputs.
std::shared_ptr<const ops::HostKernel> make_kernel(const Piece& piece, std::shared_ptr<Worker> worker);

/// The pieces of a graph and of its bodies, those that were not allowed to run included.
std::vector<Piece> pieces_of(const Graph& graph);

}  // namespace brink::offload
