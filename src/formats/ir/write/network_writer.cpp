#include "formats/ir/write/network_writer.h"
#include "base/errors.h"
#include "formats/common/encoding/transposed_name.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/numbers.h"
#include "formats/ir/element_types.h"
#include "formats/ir/write/decisive.h"
#include "graph/growing_state.h"
#include "graph/operators/control_flow.h"
#include "ops/reduction/reduce.h"

namespace brink::formats::ir {
namespace {

/// OpenVINO takes a backslash at the end of a name for an escape, and XML has no way to write a zero byte.
bool can_be_written(const std::string& name) {
  return !name.empty() && name.back() != '\\' && name.find('\0') == std::string::npos;
}

const std::string& checked_name(const Port& port) {
  if (can_be_written(port.name)) return port.name;
  throw Unsupported("IR cannot hold the name '{}'\n  hint: rename that tensor, or write ONNX", port.name);
}

/// OpenVINO's CPU device gives a variable memory for its own type, and then computes in one of these.
ElementType carrier_of(ElementType type) {
  return size_of(type) == 1 ? type : is_float(type) ? ElementType::f32 : ElementType::i32;
}

Wire carried_as(LayerList& w, Wire x, ElementType to) {
  if (w.element(x) == to) return x;
  return w.add("Convert", 1, {x}, {{"destination_type", type_text(to)}, {kWorkaround, kWorkaroundVersion}}, to);
}

/// A copy of `x` if it lies in an input's or a variable's memory. From there, OpenVINO's CPU device loses what it
/// assigns, and garbles what it converts for an output.
Wire in_own_memory(LayerList& w, Wire x) {
  const Wire source = w.behind_views(x);
  return w.layer(source).is("Parameter") || w.layer(source).is("ReadValue") ? w.opaque_copy(x) : x;
}

/// Constants for the outputs of a node that gives no elements, which some of OpenVINO's layers crash on.
Wires write_empty(NodeWriter& n) {
  Wires outputs;
  for (size_t i = 0; i < n.node.outputs.size(); ++i) {
    const TensorType& type = n.output(i);
    if (!type.shape.is_static() || type.shape.element_count() != 0) return {};
    outputs.push_back(n.w.constant(Tensor(type.element, type.shape.sizes())));
  }
  return outputs;
}

/// The branches of an If may differ in rank: OpenVINO picks one once its user fixes the inputs' sizes.
void require_ranks(const NodeWriter& n) {
  if (!n.in.all_ranked() || !ops::bodies_of(n.node.op).empty()) return;
  // A reduction is written to lose as many axes as it lists.
  if (n.node.op.is<ops::Reduce>() && n.has(1) && n.in.shape(1).is_static()) return;
  for (size_t i = 0; i < n.node.outputs.size(); ++i) {
    if (n.output(i).shape.is_ranked()) continue;
    throw Unsupported("OpenVINO needs the rank of its result, which {} may settle", Remedy::input_shape);
  }
}

/// Only the node at which a size comes open is named.
void require_fixed_sizes(const NodeWriter& n) {
  for (size_t i = 0; i < n.in.size(); ++i) {
    if (n.has(i) && !n.in.shape(i).is_static()) return;
  }
  for (size_t i = 0; i < n.node.outputs.size(); ++i) {
    if (n.output(i).shape.is_static()) continue;
    throw Unsupported("it takes a tensor whose size depends on the data, and OpenVINO {} needs fixed sizes",
                      n.w.target().release);
  }
}

}  // namespace

NetworkWriter::NetworkWriter(const Graph& graph, const Target& target, Refusals& refused, bool outputs_are_decisive)
    : LayerList(target),
      graph_(&graph),
      refused_(&refused),
      wires_(graph.value_count()),
      decisive_(decisive_values(graph, outputs_are_decisive)) {}

Layers NetworkWriter::write_model(const Graph& graph, const Target& target, Refusals& refused) {
  NetworkWriter w(graph, target, refused);
  for (const Port& input : graph.inputs()) {
    if (!target.takes_open_sizes && !graph.shape(input.value).is_static()) {
      w.refuse({input.name, "Parameter"},
               Hint("OpenVINO {} needs fixed sizes, which {} gives", target.release, Remedy::input_shape));
    }
    w.add_parameter(input);
    w.port(w[input.value]).names = {checked_name(input)};
  }
  w.add_variables();
  w.add_nodes();
  for (const State& state : graph.states()) w.add_assignment(state);
  w.add_outputs();
  w.name_inner_tensors();
  return w.finish();
}

Wire NetworkWriter::operator[](ValueId value) {
  if (!value) throw InvalidModel("a required input is missing");
  if (!wires_.at(value.index)) {
    const Tensor* tensor = graph_->constant(value);
    if (tensor == nullptr) throw InternalError("{} is read before it is written", describe(*graph_, value));
    bind(value, constant(*tensor));
  }
  return *wires_[value.index];
}

void NetworkWriter::bind(ValueId value, Wire wire) {
  if (element(wire) != graph_->element(value)) {
    throw InternalError("{} was written as {}", describe(*graph_, value), element(wire));
  }
  wires_.at(value.index) = wire;
  if (!port(wire).shape.is_ranked()) port(wire).shape = graph_->shape(value);
}

void NetworkWriter::add_parameter(const Port& input) {
  bind(input.value, parameter(input.name, graph_->element(input.value), graph_->shape(input.value)));
}

void NetworkWriter::add_nodes() {
  for (const Node& node : graph_->nodes()) {
    const Origin origin =
        node.origins.empty() ? Origin{std::string(node.op.name()), std::string(node.op.name())} : node.origins.front();
    set_scope(origin.name);
    const size_t first = size();
    Wires outputs;
    try {
      outputs = add_node(node);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unsupported) throw with_context(error, describe(node));
      refuse(origin, Hint("{}", error));
      // Stand-ins let the rest be checked too.
      for (const ValueId output : node.outputs) outputs.push_back(add("Refused", 1, {}, {}, graph_->element(output)));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) bind(node.outputs[i], outputs.at(i));
    if (!outputs.empty() && outputs[0].layer >= first) layer(outputs[0]).name = origin.name;
  }
}

Wires NetworkWriter::add_node(const Node& node) {
  node_is_decisive_ = needs_exact_operands(node, decisive_);
  NodeWriter n{*this, node, graph_->facts(node.inputs)};
  if (Wires outputs = write_custom(n); !outputs.empty()) return outputs;
  if (const auto* opaque = node.op.as<ops::Opaque>()) throw Unsupported("{}", opaque->reason);
  require_ranks(n);
  for (const auto family :
       {write_empty, write_elementwise, write_movement, write_indexing, write_pad, write_quantization, write_layers,
        write_reduction, write_recurrent, write_control_flow, write_random}) {
    Wires outputs = family(n);
    if (outputs.empty()) continue;
    if (!target().takes_open_sizes) require_fixed_sizes(n);
    return outputs;
  }
  throw Unsupported("IR has no such layer");
}

Layer& NetworkWriter::add_result(Wire wire, const std::string& name) {
  add_all("Result", 1, {wire}, {}, {});
  Layer& result = layer({size() - 1});
  result.name = name + "/sink_port_0";
  return result;
}

/// OpenVINO works it out again after each reset, so its batch can follow the inputs'.
Wire NetworkWriter::empty_state(std::span<const InputSize> shape, ElementType type, bool hides_zero) {
  Wires sizes;
  std::optional<Wire> open;
  for (const auto& [factor, input, axis] : shape) {
    if (input) open = take(shape_of((*this)[graph_->inputs()[*input].value]), {static_cast<int64_t>(axis)}, 0);
    sizes.push_back(!input ? integers({factor}) : factor == 1 ? *open : combine("Multiply", *open, integers({factor})));
  }
  for (size_t axis = 0; axis < shape.size() && hides_zero && open; ++axis) {
    if (shape[axis].factor == 0) sizes[axis] = combine("Subtract", *open, *open);
  }
  return carried_as(*this, repeat(constant(Tensor(type, {})), concat(std::move(sizes), 0)), carrier_of(type));
}

/// OpenVINO's CPU device moves a computed initial value that only one variable reads into that variable. It then takes
/// a length of 0 for the variable's, and fails to compile a Concat that reads it directly.
void NetworkWriter::add_variables() {
  struct Empty {
    int readers = 0;
    std::optional<Wire> wire;
  };
  std::map<std::pair<std::vector<InputSize>, ElementType>, Empty> empties;
  const auto key_of = [&](const State& state) { return std::pair(empty_shape(*graph_, state), state.initial.type()); };
  for (const State& state : graph_->states()) {
    if (state.growth_axis) ++empties[key_of(state)].readers;
  }
  for (const State& state : graph_->states()) {
    set_scope(state.name);
    if (!state.growth_axis) {
      bind(state.read, add_fixed_variable(state));
      continue;
    }
    if (target().is_old())
      refuse({state.name, "ReadValue"}, Hint("OpenVINO {} has no state that grows", target().release));
    auto& [key, empty] = *empties.find(key_of(state));
    const bool is_moved = empty.readers == 1 &&
                          std::ranges::any_of(key.first, [](const InputSize& size) { return size.input.has_value(); });
    if (!empty.wire) empty.wire = empty_state(key.first, key.second, is_moved);
    bind(state.read, add_variable(state, *empty.wire, is_moved));
  }
}

Wire NetworkWriter::read_value(const std::string& name, Wire initial, const Shape& shape) {
  const Wire variable = add(
      "ReadValue", 6, {initial},
      {{"variable_id", name}, {"variable_type", type_text(element(initial))}, {"variable_shape", shape_text(shape)}});
  port(variable).shape = shape;
  return variable;
}

Wire NetworkWriter::add_variable(const State& state, Wire initial, bool is_copied) {
  const ElementType type = state.initial.type();
  const Wire variable = read_value(state.name, initial, graph_->shape(state.read));
  return type == element(initial) && !is_copied ? variable : carried_as(*this, in_own_memory(*this, variable), type);
}

/// An old release starts every variable at zero. So one more variable tells the first run from the rest.
Wire NetworkWriter::add_fixed_variable(const State& state) {
  const auto starting_at = [&](const Tensor& initial) {
    return add_variable(state, carried_as(*this, constant(initial), carrier_of(initial.type())), false);
  };
  if (!target().is_old()) return starting_at(state.initial);
  const Tensor zeros(state.initial.type(), state.initial.shape());
  const Wire stored = starting_at(zeros);
  if (identical(state.initial, zeros)) return stored;
  if (!has_started_) {
    const std::string name = "brink.started";
    const Wire runs = read_value(name, constant(Tensor(ElementType::f32, {1})), Shape{1});
    add("Assign", 6, {combine("Maximum", runs, scalar_like(runs, 1))}, {{"variable_id", name}});
    has_started_ = combine("Greater", runs, scalar_like(runs, 0), ElementType::boolean);
  }
  return select(zeros.rank() == 0 ? reshape(*has_started_, {}) : *has_started_, stored, constant(state.initial));
}

void NetworkWriter::add_assignment(const State& state) {
  set_scope(state.name);
  Wire next = (*this)[state.write];
  if (graph_->constant(state.write) != nullptr) {
    // OpenVINO's CPU device never runs an Assign of a constant, so the value is made to depend on the state.
    const Wire past = (*this)[state.read];
    next = select(combine("Equal", past, past, ElementType::boolean), next, next);
  }
  add("Assign", 6, {in_own_memory(*this, carried_as(*this, next, carrier_of(element(next))))},
      {{"variable_id", state.name}});
}

/// OpenVINO knows an output by the names of the port that feeds it, so each needs a port that has no other name.
/// The Inference Engine of the old releases goes by the name of that port's layer, so there each needs a layer too.
void NetworkWriter::add_outputs() {
  for (const Port& output : graph_->outputs()) {
    set_scope(output.name);
    const std::vector<std::string> names{checked_name(output)};
    Wire wire = (*this)[output.value];
    const bool shares_layer = target().is_old() && layer(wire).outputs.size() > 1;
    if (shares_layer || (!port(wire).names.empty() && port(wire).names != names)) {
      wire = add("Convert", 1, {wire}, {{"destination_type", type_text(element(wire))}});
      port(wire).shape = graph_->shape(output.value);
    }
    // OpenVINO 2021.4 removes a last Convert to integers, and the output's name with it.
    if (target().ir_version == 10 && layer(wire).is("Convert") && !is_float(element(wire))) {
      wire = opaque_copy(wire);
      port(wire).shape = graph_->shape(output.value);
    }
    port(wire).names = names;
    if (target().is_old()) layer(wire).name = output.name;
    add_result(wire, output.name).output_names = names;
  }
}

void NetworkWriter::name_inner_tensors() {
  std::unordered_set<std::string> taken;
  std::vector<bool> is_boundary(wires_.size());
  for (const auto* ports : {&graph_->inputs(), &graph_->outputs()}) {
    for (const Port& boundary : *ports) taken.insert(boundary.name);
  }
  for (size_t i = 0; i < wires_.size(); ++i) is_boundary[i] = wires_[i] && !port(*wires_[i]).names.empty();
  for (ValueId id{0}; id.index < std::ssize(wires_); ++id.index) {
    if (!wires_[id.index] || is_boundary[id.index]) continue;
    for (const std::string& name : names_to_write(graph_->value(id))) {
      if (can_be_written(name) && taken.insert(name).second) port(*wires_[id.index]).names.push_back(name);
    }
  }
}

void NodeWriter::require_32_bits(size_t input) const {
  // The ends of i64 stand for "no bound", and so do those of i32, which OpenVINO puts in their place.
  constexpr double kUnbounded = 0x1p62;
  const Tensor* tensor = in.constant(input);
  if (tensor == nullptr || is_float(tensor->type()) || size_of(tensor->type()) < sizeof(std::int64_t)) return;
  for (int64_t i = 0; i < tensor->size(); ++i) {
    const double value = real_at(*tensor, i);
    if ((value >= INT32_MIN && value <= INT32_MAX) || std::abs(value) >= kUnbounded) continue;
    throw Unsupported("OpenVINO computes integers in 32 bits, which cannot hold {}", static_cast<int64_t>(value));
  }
}

int64_t NodeWriter::axis(Axis given) const {
  return in.shape(0).is_ranked() ? static_cast<int64_t>(given.in(in.rank(0))) : given.as_written();
}

Wire NodeWriter::size(size_t input, int64_t axis) const {
  const Shape& shape = in.shape(input);
  if (shape.is_ranked()) axis = static_cast<int64_t>(Axis(axis).in(shape.rank()));
  const auto known = shape.is_ranked() ? shape[axis].known() : std::nullopt;
  return known ? w.integers({*known}) : w.take(w.shape_of((*this)[input]), {axis}, 0);
}

}  // namespace brink::formats::ir
