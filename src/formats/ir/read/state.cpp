#include "formats/ir/read/state.h"

namespace brink::formats::ir {

ValueId Variables::read(Site& site) {
  Builder& b = site.b;
  const std::string id = site.data.text("variable_id");
  if (const auto known = variables_.find(id); known != variables_.end()) return known->second.value;

  const TensorType type = site.has(0)
                              ? b.fact(site[0]).type
                              : TensorType{site.element("variable_type"), site.data.shape("variable_shape", "...")};
  if (!type.shape.is_static()) {
    throw Unsupported("a state needs a fixed shape, which --input_shape may give it, but it is {}", type.shape);
  }
  const Tensor initial = site.has(0) ? value_ahead_of_time(b.graph(), site[0]) : Tensor();
  const ValueId state = b.graph().add_state(id, initial ? initial : Tensor(type.element, type.shape.sizes()));
  ValueId value = state;
  if (site.has(0) && !initial) {
    // The first value comes from the model's inputs, so a second state tells the first run from the rest.
    const ValueId started = b.graph().add_state(id + "/started", filled(ElementType::boolean, {1}, 0));
    b.graph().write_state(started, b.constant(filled(ElementType::boolean, {1}, 1)));
    value = ops::where(b, ops::squeeze(b, started, {0}), state, site[0]);
    b.graph().write_state(state, value);
  }
  variables_[id] = {state, value};
  return value;
}

ValueId Variables::assign(Site& site) {
  const auto found = variables_.find(site.data.text("variable_id"));
  // Without a state, the ReadValue was refused and is reported already.
  if (found == variables_.end()) return site[0];
  Variable& variable = found->second;
  if (compatible(site.b.shape(site[0]), site.b.shape(variable.state))) {
    site.b.graph().write_state(variable.state, site[0]);
  } else {
    variable.misfit = site.b.shape(site[0]);
  }
  return site[0];
}

void Variables::check(const Graph& graph) const {
  for (const State& state : graph.states()) {
    const auto found = variables_.find(state.name);
    if (found == variables_.end() || !found->second.misfit) continue;
    throw Unsupported(
        "state '{}' starts as {} and is assigned {}, but brink's states keep their shape\n"
        "  hint: export the model with the state as an input and an output",
        state.name, state.initial.shape(), *found->second.misfit);
  }
}

}  // namespace brink::formats::ir
