#pragma once

#include "formats/ir/read/node_reader.h"

namespace brink::formats::ir {

/// Turns pairs of ReadValue and Assign into the graph's states.
class Variables {
 public:
  ValueId read(NodeReader& n);
  ValueId assign(NodeReader& n);
  /// Throws Unsupported if a state that `graph` kept is assigned a value of another shape.
  void check(const Graph& graph) const;

 private:
  struct Variable {
    ValueId state;
    /// What ReadValue gives.
    ValueId value;
    /// What may be assigned to it.
    Shape next_shape;
    std::optional<Shape> misfit = {};
  };

  std::map<std::string, Variable> variables_;
};

}  // namespace brink::formats::ir
