#pragma once

#include "formats/ir/write/layer_list.h"
#include "graph/graph.h"
#include "graph/operators/opaque.h"
#include "ops/core/input_size.h"

namespace brink::formats::ir {

/// Turns the nodes of a model, or of one body, into layers. A node that IR cannot express is added to `refused`.
class NetworkWriter : public LayerList {
 public:
  using Refusals = std::vector<ops::UnsupportedNode>;

  static Layers write_model(const Graph& graph, const Target& target, Refusals& refused);

  NetworkWriter(const Graph& graph, const Target& target, Refusals& refused, bool outputs_are_decisive = false);
  /// For a body of the node that is being written.
  NetworkWriter for_body(const Graph& body) const { return {body, target(), *refused_, node_is_decisive_}; }

  const Graph& graph() const { return *graph_; }
  /// The wire that carries a value. A constant gets its layer when it is first asked for.
  Wire operator[](ValueId value);
  void bind(ValueId value, Wire wire);
  /// Whether the value goes on to be rounded to a whole number or compared.
  bool is_decisive(ValueId value) const { return decisive_.at(value.index); }

  void add_parameter(const Port& input);
  void add_nodes();
  Layer& add_result(Wire wire, const std::string& name);

 private:
  Wires add_node(const Node& node);
  Wire empty_state(std::span<const InputSize> shape, ElementType type, bool hides_zero);
  void add_variables();
  Wire read_value(const std::string& name, Wire initial, const Shape& shape);
  Wire add_variable(const State& state, Wire initial, bool is_copied);
  Wire add_fixed_variable(const State& state);
  void add_assignment(const State& state);
  void add_outputs();
  void refuse(const Origin& origin, const Hint& reason) { refused_->push_back({origin, reason.text, reason.remedies}); }
  void name_inner_tensors();

  const Graph* graph_;
  Refusals* refused_;
  std::vector<std::optional<Wire>> wires_;
  std::vector<bool> decisive_;
  /// Whether this is not the first run, once a variable has asked.
  std::optional<Wire> has_started_;
  bool node_is_decisive_ = false;
};

/// One node while it is written.
struct NodeWriter {
  NetworkWriter& w;
  const Node& node;
  Inputs in;

  bool has(size_t input) const { return in.has(input); }
  Wire operator[](size_t input) const { return w[node.inputs.at(input)]; }
  /// An input of sizes, axes or positions, as i64.
  Wire integers(size_t input) const { return w.convert((*this)[input], ElementType::i64); }
  /// An input of one element, with no axes.
  Wire scalar(size_t input) const { return w.reshape((*this)[input], {}); }
  /// An axis of input 0, counted from the front if the rank is known.
  int64_t axis(Axis given) const;
  /// The size of an axis of an input, as a list of one.
  Wire size(size_t input, int64_t axis) const;
  /// Throws Unsupported if an input is a constant that OpenVINO would cut down to 32 bits.
  void require_32_bits(size_t input) const;
  const TensorType& output(size_t index = 0) const { return w.graph().fact(node.outputs.at(index)).type; }
};

/// Calls whichever of the functions takes the node's operator. Gives no wires if none does.
template <class... Operators>
Wires write_with(NodeWriter& n, Wires (*... writers)(NodeWriter&, const Operators&)) {
  Wires wires;
  ((n.node.op.is<Operators>() ? void(wires = writers(n, *n.node.op.as<Operators>())) : void()), ...);
  return wires;
}

// One for each file in this folder. Each gives the node's outputs, or nothing for an operator of another family, and
// throws Unsupported for a node that IR cannot express.
Wires write_control_flow(NodeWriter& n);
Wires write_custom(NodeWriter& n);
Wires write_elementwise(NodeWriter& n);
Wires write_indexing(NodeWriter& n);
Wires write_movement(NodeWriter& n);
Wires write_pad(NodeWriter& n);
Wires write_quantization(NodeWriter& n);
Wires write_random(NodeWriter& n);
Wires write_recurrent(NodeWriter& n);
Wires write_reduction(NodeWriter& n);
Wires write_layers(NodeWriter& n);

/// Input 1 of a convolution or a matrix product. Where OpenVINO's integer kernels would be wrong, they are kept from
/// it.
Wire product_weights(NodeWriter& n);

/// A layer for a function that one of the tables of spellings.h may have.
template <class Table, class Function>
auto find_layer(const Table& table, Function function) -> decltype(table.data()) {
  for (const auto& entry : table) {
    if (entry.function == function) return &entry;
  }
  return nullptr;
}

}  // namespace brink::formats::ir
