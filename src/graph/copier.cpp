#include "graph/copier.h"

#include <algorithm>

#include "base/errors.h"

namespace brink {

Copier Copier::moving(Graph& source, Graph& target) {
  Copier copier(source, target);
  copier.emptied_ = &source;
  return copier;
}

void Copier::bind(ValueId from, ValueId to) {
  const ValueId earlier = std::exchange(bound_.at(from.index), to);
  const Value& value = source_->value(from);
  if (emptied_ == nullptr) {
    target_->add_names(to, value.names);
  } else {
    target_->add_names(to, earlier ? target_->value(earlier).names : emptied_->take_names(from));
  }
  if (value.fact.type.quantization) target_->set_quantization(to, value.fact.type.quantization);
}

ValueId Copier::operator()(ValueId from) {
  if (!from) return from;
  if (!is_bound(from)) {
    const Tensor* constant = source_->constant(from);
    if (constant == nullptr) throw InternalError("{} is read before it is computed", describe(*source_, from));
    bind(from, target_->add_constant(*constant));
  }
  return bound_[from.index];
}

ValueIds Copier::operator()(const ValueIds& from) {
  ValueIds to;
  to.reserve(from.size());
  for (const ValueId value : from) to.push_back((*this)(value));
  return to;
}

Origins Copier::origins_of(const Node& node) {
  if (emptied_ == nullptr || node.outputs.empty()) return node.origins;
  return emptied_->take_origins(source_->value(node.outputs[0]).producer.value());
}

const Node& Copier::copy(const Node& node) {
  const Node& copied = target_->add_node(node.op, (*this)(node.inputs), origins_of(node));
  for (size_t i = 0; i < node.outputs.size(); ++i) bind(node.outputs[i], copied.outputs.at(i));
  return copied;
}

void Copier::copy_state(const State& state) {
  bind(state.read, state.growth_axis
                       ? target_->add_growing_state(state.name, source_->fact(state.read).type, *state.growth_axis)
                       : target_->add_state(state.name, state.initial));
}

void Copier::copy_sources() {
  target_->info = source_->info;
  for (const Port& port : source_->inputs()) {
    if (!is_bound(port.value)) bind(port.value, target_->add_input(port.name, source_->fact(port.value).type));
  }
  for (const State& state : source_->states()) copy_state(state);
}

void Copier::copy_sinks() {
  for (const Port& port : source_->outputs()) target_->add_output(port.name, (*this)(port.value));
  for (const State& state : source_->states()) target_->write_state((*this)(state.read), (*this)(state.write));
}

Graph specialized(const Graph& graph, std::span<const Fact> inputs) {
  if (inputs.size() != graph.inputs().size()) {
    throw InvalidModel("a graph with {} inputs is given {}", graph.inputs().size(), inputs.size());
  }
  Graph result;
  Copier copier(graph, result);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = graph.inputs()[i];
    const ValueId input = result.add_input(port.name, inputs[i].type);
    copier.bind(port.value, inputs[i].constant ? result.add_constant(inputs[i].constant) : input);
  }
  copier.copy_sources();
  for (const Node& node : graph.nodes()) copier.copy(node);
  copier.copy_sinks();
  return result;
}

ValueIds inline_graph(const Graph& body, Graph& target, std::span<const ValueId> inputs) {
  if (inputs.size() != body.inputs().size()) {
    throw InvalidModel("a subgraph with {} inputs is given {}", body.inputs().size(), inputs.size());
  }
  Copier copier(body, target);
  for (size_t i = 0; i < inputs.size(); ++i) copier.bind(body.inputs()[i].value, inputs[i]);
  for (const Node& node : body.nodes()) copier.copy(node);
  ValueIds outputs;
  for (const Port& port : body.outputs()) outputs.push_back(copier(port.value));
  return outputs;
}

Graph without_dead_code(Graph graph) {
  std::vector<bool> needed(graph.value_count());
  for (const Port& port : graph.outputs()) needed[port.value.index] = true;
  for (const State& state : graph.states()) needed[state.write.index] = true;
  const auto is_needed = [&](const Node& node) {
    return std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return needed[id.index]; });
  };
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!is_needed(*node)) continue;
    for (const ValueId input : node->inputs) {
      if (input) needed[input.index] = true;
    }
  }

  Graph result;
  Copier copier = Copier::moving(graph, result);
  copier.copy_sources();
  for (const Node& node : graph.nodes()) {
    if (is_needed(node)) copier.copy(node);
  }
  copier.copy_sinks();
  return result;
}

}  // namespace brink
