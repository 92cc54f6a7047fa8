#pragma once

#include "base/errors.h"
#include "graph/graph.h"

namespace brink::ops {

struct SourceOperator;

/// A source node that brink cannot run. It keeps the graph whole, so that a model can be inspected and cut, and so that
/// one message can list everything that is missing.
struct Opaque {
  static constexpr bool kTakesUnranked = true;
  /// The source format's name for the operator.
  std::string type;
  /// Why not, as the end of a sentence: "brink has no such operator".
  std::string reason;
  /// As the model declares them, or a guess.
  std::vector<TensorType> outputs;
  /// The node may be fine, but reads a tensor whose type could only be guessed. It is not reported.
  bool blocked = false;
  /// The node as the file stores it, if it is an offloaded piece that the user has not allowed to run.
  std::shared_ptr<const SourceOperator> source = {};
  /// Those that the reason names.
  std::vector<Remedy> remedies = {};

  std::string_view name() const { return type; }
  bool is_foldable() const { return false; }
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Opaque&) const { return false; }
};

struct UnsupportedNode {
  Origin origin;
  std::string reason;
  std::vector<Remedy> remedies = {};
};

/// The opaque nodes of a graph and of its bodies, less those that are only blocked.
std::vector<UnsupportedNode> unsupported_nodes(const Graph& graph);
/// Throws Unsupported with all of them, grouped by operator and reason, unless there are none.
/// Without `hints`, the hint is to cut the model.
void refuse(std::span<const UnsupportedNode> nodes, std::span<const Hint> hints = {});

}  // namespace brink::ops
