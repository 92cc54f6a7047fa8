#include "graph/growing_state.h"

#include <algorithm>

#include "graph/operators/control_flow.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"

namespace brink {
namespace {

ValueId past_identities(const Graph& graph, ValueId value) {
  while (graph.producer(value) != nullptr && graph.producer(value)->op.is<ops::Identity>())
    value = graph.producer(value)->inputs[0];
  return value;
}

/// The first axis of an input for whose size `factor_of` gives a factor.
template <class Factor>
std::optional<InputSize> find_input_size(const Graph& graph, const Factor& factor_of) {
  for (size_t input = 0; input < graph.inputs().size(); ++input) {
    const Shape& shape = graph.shape(graph.inputs()[input].value);
    for (size_t axis = 0; shape.is_ranked() && axis < shape.rank(); ++axis) {
      if (const std::optional<int64_t> factor = factor_of(shape, axis)) return InputSize{*factor, input, axis};
    }
  }
  return std::nullopt;
}

std::optional<InputSize> as_input_size(const Graph& graph, const Dim& dim) {
  if (dim.is_known()) return InputSize{dim.value()};
  return find_input_size(graph, [&](const Shape& shape, size_t axis) -> std::optional<int64_t> {
    if (shape[axis].is_known()) return std::nullopt;
    const auto factor = floor_div(dim, shape[axis]).known();
    return factor && dim == shape[axis] * *factor ? factor : std::nullopt;
  });
}

InputSize open_size(const Graph& graph, const State& state, size_t axis) {
  const Dim& dim = graph.shape(state.read)[axis];
  const Node* concat = producer_and_output(graph, state.write).first;
  if (concat != nullptr && concat->op.is<ops::Concat>() && graph.shape(concat->inputs.back()).is_ranked()) {
    if (const auto size = as_input_size(graph, graph.shape(concat->inputs.back())[axis])) return *size;
  }
  const auto once_if = [](bool holds) { return holds ? std::optional<int64_t>(1) : std::nullopt; };
  const std::string name = to_string(dim);
  const auto namesake = find_input_size(
      graph, [&](const Shape& shape, size_t other) { return once_if(name != "?" && to_string(shape[other]) == name); });
  if (namesake) return *namesake;
  return find_input_size(graph, [&](const Shape& shape, size_t) { return once_if(shape.rank() > 1); })
      .value_or(InputSize{});
}

}  // namespace

std::vector<InputSize> empty_shape(const Graph& graph, const State& state) {
  std::vector<InputSize> sizes;
  for (const Dim& dim : graph.shape(state.read).dims()) {
    const size_t axis = sizes.size();
    sizes.push_back(axis == state.growth_axis ? InputSize{0}
                    : dim.is_known()          ? InputSize{dim.value()}
                                              : open_size(graph, state, axis));
  }
  return sizes;
}

bool is_kept_whole(const Graph& graph, const State& state) {
  const auto [node, output] = producer_and_output(graph, state.write);
  if (node == nullptr) return past_identities(graph, state.write) == state.read;
  if (!node->op.is<ops::If>()) return false;
  bool is_handed_on = false;
  for (const Graph* body : ops::bodies_of(node->op)) {
    const ValueId result = past_identities(*body, body->outputs()[output].value);
    const Node* concat = body->producer(result);
    for (size_t i = 1; i < node->inputs.size(); ++i) {
      if (node->inputs[i] != state.read) continue;
      const ValueId own = body->inputs()[i - 1].value;
      if (concat != nullptr && concat->op.is<ops::Concat>() && concat->inputs[0] == own) return false;
      is_handed_on = is_handed_on || result == own;
    }
  }
  return is_handed_on;
}

std::pair<const Node*, size_t> producer_and_output(const Graph& graph, ValueId value) {
  value = past_identities(graph, value);
  const Node* node = graph.producer(value);
  return {node, node != nullptr ? std::ranges::find(node->outputs, value) - node->outputs.begin() : 0};
}

}  // namespace brink
