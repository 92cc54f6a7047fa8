#include "formats/ir/read/state.h"
#include "base/errors.h"
#include "ops/core/checks.h"

namespace brink::formats::ir {

namespace {

/// An axis that the variable leaves open, and along which its initial value is empty.
std::optional<size_t> growth_axis_of(const Shape& variable, const Shape& initial) {
  if (!variable.is_ranked() || !initial.is_ranked() || variable.rank() != initial.rank()) return std::nullopt;
  for (size_t axis = variable.rank(); axis-- > 0;) {
    if (!variable[axis].is_known() && initial[axis] == 0) return axis;
  }
  return std::nullopt;
}

}  // namespace

ValueId Variables::read(NodeReader& n) {
  Builder& b = n.b;
  const std::string id = n.data.text("variable_id");
  if (const auto known = variables_.find(id); known != variables_.end()) return known->second.value;

  const Shape declared = n.data.shape("variable_shape", "...");
  const TensorType type = n.has(0) ? b.fact(n[0]).type : TensorType{n.element("variable_type"), declared};
  if (const auto axis = growth_axis_of(declared, type.shape)) {
    const ValueId state = b.graph().add_growing_state(id, {type.element, declared}, *axis);
    variables_[id] = {state, state, ops::with_size(declared, *axis, Dim::unknown())};
    return state;
  }
  if (!type.shape.is_static()) {
    throw Unsupported("a state must start empty or have a fixed shape, which {} may give it, but it is {}",
                      Remedy::input_shape, type.shape);
  }
  const Tensor initial = n.has(0) ? value_ahead_of_time(b.graph(), n[0]) : Tensor();
  const ValueId state = b.graph().add_state(id, initial ? initial : Tensor(type.element, type.shape.sizes()));
  ValueId value = state;
  if (n.has(0) && !initial) {
    // The first value comes from the model's inputs, so a second state tells the first run from the rest.
    const ValueId started = b.graph().add_state(id + "/started", filled(ElementType::boolean, {1}, 0));
    b.graph().write_state(started, b.constant(filled(ElementType::boolean, {1}, 1)));
    value = ops::where(b, ops::squeeze(b, started, {0}), state, n[0]);
    b.graph().write_state(state, value);
  }
  variables_[id] = {state, value, type.shape};
  return value;
}

ValueId Variables::assign(NodeReader& n) {
  const auto found = variables_.find(n.data.text("variable_id"));
  // Without a state, the ReadValue was refused and is reported already.
  if (found == variables_.end()) return n[0];
  Variable& variable = found->second;
  if (compatible(n.b.shape(n[0]), variable.next_shape)) {
    n.b.graph().write_state(variable.state, n[0]);
  } else {
    variable.misfit = n.b.shape(n[0]);
  }
  return n[0];
}

void Variables::check(const Graph& graph) const {
  for (const State& state : graph.states()) {
    const auto found = variables_.find(state.name);
    if (found == variables_.end() || !found->second.misfit) continue;
    throw Unsupported(
        "state '{}' starts as {} and is assigned {}, but only a state that starts empty can change its shape\n"
        "  hint: export the model with the state as an input and an output",
        state.name, state.initial.shape(), *found->second.misfit);
  }
}

}  // namespace brink::formats::ir
