#pragma once

#include <map>
#include <utility>

#include "base/stable_vector.h"
#include "ops/core/node.h"

namespace brink {

struct Value {
  Fact fact;
  std::vector<SourceName> names = {};
  /// The index of the node that computes it. Inputs, state and constants have none.
  std::optional<size_t> producer = {};
};

/// An input or output, under the name that the user knows it by.
struct Port {
  std::string name;
  ValueId value;
};

/// A tensor kept between inferences: `read` holds what `write` held one inference earlier.
struct State {
  std::string name;
  ValueId read;
  ValueId write;
  /// What `read` holds at first and after a reset. It fixes the state's type and, unless the state grows, its shape.
  Tensor initial;
  /// The axis whose size changes from one inference to the next. Such a state has the open shape of `read`, and starts
  /// empty; graph/growing_state.h says where its other open sizes come from.
  std::optional<size_t> growth_axis = {};
};

/// What travels unchanged with a model through every pass.
struct GraphInfo {
  std::string name;
  /// Every source node that was imported. One that no node covers any more was folded away.
  Origins source_nodes = {};
  std::map<std::string, std::string> metadata = {};
  /// The ways to call the source model that its file names, and the one that this graph is.
  std::vector<std::string> signatures = {};
  std::string signature = {};
};

/// Nodes in an order in which they can run. A graph only grows, and is always typed: passes build a new one.
/// References to its nodes and values stay valid as it grows.
class Graph {
 public:
  ValueId add_input(std::string name, TensorType type);
  ValueId add_constant(Tensor tensor);
  /// Infers the outputs. If the inputs do not fit, the error names the origins.
  const Node& add_node(Op op, ValueIds inputs, Origins origins = {});
  void add_output(std::string name, ValueId value);
  /// Returns the value that reads the state. It keeps its value until write_state() gives it another.
  ValueId add_state(std::string name, Tensor initial);
  /// The same for a state that starts empty along `axis`, which `type` leaves open. On the CPU a next value of
  /// Concat(state, ...) along that axis is made in place.
  ValueId add_growing_state(std::string name, TensorType type, size_t axis);
  void write_state(ValueId read, ValueId next);
  void add_name(ValueId value, SourceName name);
  void add_names(ValueId value, std::vector<SourceName> names);
  void set_quantization(ValueId value, std::shared_ptr<const Quantization> quantization);
  /// Lets go of a constant that will not be read again, so that converting weights does not hold them all twice.
  void release_constant(ValueId value) { values_.at(value.index).fact.constant = {}; }
  /// These empty a graph that is being copied for the last time.
  Origins take_origins(size_t node) { return std::exchange(nodes_.at(node).origins, {}); }
  std::vector<SourceName> take_names(ValueId value) { return std::exchange(values_.at(value.index).names, {}); }

  const StableVector<Node>& nodes() const { return nodes_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::vector<State>& states() const { return states_; }
  /// Every ValueId's index is below this.
  size_t value_count() const { return values_.size(); }

  /// These throw InvalidModel for the id that names no value.
  const Value& value(ValueId id) const;
  const Fact& fact(ValueId id) const { return value(id).fact; }
  const Shape& shape(ValueId id) const { return fact(id).type.shape; }
  ElementType element(ValueId id) const { return fact(id).type.element; }
  /// Null unless the value is known ahead of time.
  const Tensor* constant(ValueId id) const { return fact(id).constant ? &fact(id).constant : nullptr; }
  /// Null for inputs, state and constants.
  const Node* producer(ValueId id) const;
  Inputs facts(std::span<const ValueId> ids) const;

  GraphInfo info;

 private:
  ValueId add_value(Value value);

  StableVector<Value> values_;
  StableVector<Node> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<State> states_;
};

/// "'block4/out', f32[1,64,T/4]".
std::string describe(const Graph& graph, ValueId value);
/// One line for each input, state, node and output: for tests and debugging.
std::string to_string(const Graph& graph);

/// By value index: how often nodes, outputs and state writes read it.
std::vector<std::int32_t> count_uses(const Graph& graph);
/// The value that equals the source tensor `name` as it stands, or the input or output of that name.
std::optional<ValueId> find_value(const Graph& graph, std::string_view name);

}  // namespace brink
