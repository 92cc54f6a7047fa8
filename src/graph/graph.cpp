#include "graph/graph.h"

#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"
#include "ops/core/checks.h"

namespace brink {

ValueId Graph::add_value(Value value) {
  values_.push_back(std::move(value));
  return {static_cast<std::int32_t>(values_.size() - 1)};
}

ValueId Graph::add_input(std::string name, TensorType type) {
  const ValueId id = add_value({.fact = {std::move(type)}, .names = {{name}}});
  inputs_.push_back({std::move(name), id});
  return id;
}

ValueId Graph::add_constant(Tensor tensor) {
  if (!tensor) throw InternalError("a constant has no value");
  return add_value({Fact::of(std::move(tensor))});
}

const Node& Graph::add_node(Op op, ValueIds inputs, Origins origins) {
  if (nodes_.size() >= limits::kNodes) throw Unsupported("the model is past the limit of {} nodes", limits::kNodes);
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  Node node{std::move(op), std::move(inputs), {}, std::move(origins)};
  try {
    for (Fact& fact : node.op.infer(facts(node.inputs))) {
      node.outputs.push_back(add_value({.fact = std::move(fact), .producer = nodes_.size()}));
    }
  } catch (const Error& error) {
    throw with_context(error, describe(node));
  }
  return nodes_.push_back(std::move(node));
}

void Graph::add_output(std::string name, ValueId value) {
  if (!value) throw InvalidModel("output '{}' has no value", name);
  outputs_.push_back({std::move(name), value});
}

ValueId Graph::add_state(std::string name, Tensor initial) {
  for (const State& state : states_) {
    if (state.name == name) throw InvalidModel("two states are named '{}'", name);
  }
  const ValueId read = add_value({Fact{type_of(initial)}});
  states_.push_back({std::move(name), read, read, std::move(initial)});
  return read;
}

ValueId Graph::add_growing_state(std::string name, TensorType type, size_t axis) {
  if (type.shape[axis].is_known()) throw InternalError("state '{}', {}, cannot grow along axis {}", name, type, axis);
  Ints sizes;
  for (const Dim& dim : type.shape.dims()) sizes.push_back(sizes.size() == axis ? 0 : dim.known().value_or(1));
  const ValueId read = add_state(std::move(name), Tensor(type.element, sizes));
  values_.at(read.index).fact.type = std::move(type);
  states_.back().growth_axis = axis;
  return read;
}

void Graph::write_state(ValueId read, ValueId next) {
  const auto state = std::find_if(states_.begin(), states_.end(), [&](const State& s) { return s.read == read; });
  if (state == states_.end()) throw InternalError("{} is not a state", describe(*this, read));
  const Shape expected =
      state->growth_axis ? ops::with_size(shape(read), *state->growth_axis, Dim::unknown()) : shape(read);
  if (element(next) != element(read) || !compatible(shape(next), expected)) {
    throw InvalidModel("state '{}' is {}, but its next value is {}", state->name, fact(read).type,
                       describe(*this, next));
  }
  state->write = next;
}

void Graph::add_name(ValueId value, SourceName name) {
  auto& names = values_.at(value.index).names;
  const bool named = std::any_of(names.begin(), names.end(), [&](const SourceName& n) { return n.name == name.name; });
  if (!named) names.push_back(std::move(name));
}

void Graph::add_names(ValueId value, std::vector<SourceName> names) {
  if (auto& held = values_.at(value.index).names; held.empty()) {
    held = std::move(names);
    return;
  }
  for (SourceName& name : names) add_name(value, std::move(name));
}

void Graph::set_quantization(ValueId value, std::shared_ptr<const Quantization> quantization) {
  values_.at(value.index).fact.type.quantization = std::move(quantization);
}

const Value& Graph::value(ValueId id) const {
  if (!id) throw InvalidModel("a required input is missing");
  return values_.at(id.index);
}

const Node* Graph::producer(ValueId id) const {
  const auto index = value(id).producer;
  return index ? &nodes_[*index] : nullptr;
}

Inputs Graph::facts(std::span<const ValueId> ids) const {
  Inputs::Facts facts;
  facts.reserve(ids.size());
  for (const ValueId id : ids) facts.push_back(id ? &fact(id) : nullptr);
  return Inputs(std::move(facts));
}

std::string describe(const Graph& graph, ValueId value) {
  for (const SourceName& name : graph.value(value).names) {
    if (name.permutation.empty()) return format("'{}', {}", name.name, graph.fact(value).type);
  }
  return to_string(graph.fact(value).type);
}

std::string to_string(const Graph& graph) {
  const auto list = [&](const ValueIds& ids, bool typed) {
    std::vector<std::string> items;
    for (const ValueId id : ids) {
      if (!id) {
        items.emplace_back("none");
      } else if (graph.producer(id) == nullptr && graph.constant(id) != nullptr) {
        items.push_back(to_string(graph.fact(id).type));
      } else {
        items.push_back(format(typed ? "%{}: {}" : "%{}", id.index, graph.fact(id).type));
      }
    }
    return join(items, ", ");
  };
  std::string text;
  for (const Port& port : graph.inputs()) text += format("{} = input '{}'\n", list({port.value}, true), port.name);
  for (const State& state : graph.states()) {
    text += format("{} = state '{}', next {}\n", list({state.read}, true), state.name, list({state.write}, false));
  }
  for (const Node& node : graph.nodes()) {
    text += format("{} = {}({})\n", list(node.outputs, true), node.op.name(), list(node.inputs, false));
  }
  for (const Port& port : graph.outputs()) text += format("output '{}' = {}\n", port.name, list({port.value}, false));
  return text;
}

std::vector<std::int32_t> count_uses(const Graph& graph) {
  std::vector<std::int32_t> uses(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) {
      if (input) ++uses[input.index];
    }
  }
  for (const Port& port : graph.outputs()) ++uses[port.value.index];
  for (const State& state : graph.states()) ++uses[state.write.index];
  return uses;
}

std::optional<ValueId> find_value(const Graph& graph, std::string_view name) {
  for (const auto* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *ports) {
      if (port.name == name) return port.value;
    }
  }
  for (ValueId id{0}; id.index < static_cast<std::int32_t>(graph.value_count()); ++id.index) {
    for (const SourceName& source : graph.value(id).names) {
      if (source.name == name && source.permutation.empty()) return id;
    }
  }
  return std::nullopt;
}

}  // namespace brink
