#include "compile/state_specs.h"

#include "graph/growing_state.h"

namespace brink {

std::vector<StateSpec> state_specs(const Graph& graph, std::optional<int64_t> max_length) {
  std::vector<StateSpec> specs;
  bool is_any_limited = false;
  for (const State& state : graph.states()) {
    StateSpec& spec = specs.emplace_back(StateSpec{state.name, state.initial});
    if (!state.growth_axis) continue;
    const bool is_appended = !is_kept_whole(graph, state);
    spec.growth = {*state.growth_axis, graph.shape(state.read), empty_shape(graph, state), is_appended,
                   is_appended ? max_length.value_or(INT64_MAX) : INT64_MAX};
    is_any_limited = is_any_limited || is_appended;
  }
  if (max_length && *max_length < 1)
    throw InvalidArgument("the limit on a state's length must be 1 or more, not {}", *max_length);
  if (max_length && !is_any_limited) {
    throw InvalidArgument(
        "a state's length is limited to {}, but no state of the model grows\n  hint: pair its caches with {}",
        *max_length, Remedy::state);
  }
  return specs;
}

}  // namespace brink
