#pragma once

#include "formats/common/import/import.h"
#include "formats/onnx/read/node_reader.h"

namespace brink::formats::onnx {

/// Whether it is a ReadValue or an Assign, which exporters put in a domain of their own choice.
bool accesses_state(const NodeProto& node);

/// Marks each Assign as an effect that follows the ReadValue of its variable. `source` lists the nodes of `graph`.
void order_state_accesses(const GraphProto& graph, SourceGraph& source);

/// Turns the variables of a model into the states of its graph.
class Variables {
 public:
  /// `declared` is what the file says of the node's output.
  ValueId translate(NodeReader& n, const std::optional<TensorType>& declared);

 private:
  struct Variable {
    ValueId state;
    /// What ReadValue gives.
    ValueId value;
    bool is_assigned = false;
  };

  std::map<std::string, Variable> variables_;
};

}  // namespace brink::formats::onnx
