#include <algorithm>

#include "base/errors.h"
#include "graph/copier.h"
#include "graph/operators/control_flow.h"
#include "graph/rewrite.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/shape_of.h"
#include "transform/state/pruning.h"
#include "transform/state/state.h"

namespace brink {
namespace {

/// A value that a node starts from and hands back changed.
struct Carry {
  std::string name;
  size_t input = 0;
  size_t output = 0;
  /// Open sizes are taken as 1.
  Shape shape;
};

std::string name_of(const Node& node) {
  return node.origins.empty() ? std::string(node.op.name()) : node.origins.front().name;
}

/// Whether `result` is computed from the elements of one of `sources`.
bool follows_from(const Graph& graph, ValueId result, const ValueIds& sources) {
  std::vector<bool> follows(graph.value_count());
  for (const ValueId source : sources) follows[source.index] = true;
  for (const Node& node : graph.nodes()) {
    const bool reads = std::ranges::any_of(node.inputs, [&](ValueId id) { return id && follows[id.index]; });
    for (const ValueId output : node.outputs) follows[output.index] = reads && !node.op.is<ops::ShapeOf>();
  }
  return follows[result.index];
}

/// A carried value that steers the loop, and so has to start afresh: a flag, or an integer that decides when the loop
/// ends or that takes in nothing of the data.
bool is_counter(const Graph& graph, const Node& node, const ops::Loop& loop, size_t carried) {
  const Graph& body = *loop.body;
  const ValueId own = body.inputs().at(2 + carried).value;
  if (is_float(body.element(own))) return false;
  if (body.element(own) == ElementType::boolean || follows_from(body, body.outputs()[0].value, {own})) return true;
  ValueIds data;
  for (size_t i = 2; i < node.inputs.size(); ++i) {
    const Shape& shape = graph.shape(node.inputs[i]);
    const bool is_sequence = i >= 2 + loop.carried && (!shape.is_ranked() || shape.rank() > 0);
    const bool varies = i < 2 + loop.carried || graph.constant(node.inputs[i]) == nullptr;
    if (varies && (is_sequence || is_float(graph.element(node.inputs[i])))) data.push_back(body.inputs()[i].value);
  }
  return !follows_from(body, body.outputs()[1 + carried].value, data);
}

std::vector<Carry> carries_of(const Graph& graph, const Node& node) {
  std::vector<Carry> carries;
  if (const auto* recurrent = node.op.as<ops::Recurrent>()) {
    const Shape& x = graph.shape(node.inputs.at(ops::Recurrent::kX));
    const Shape shape{recurrent->directions(), x.is_ranked() ? x[1] : 1, recurrent->hidden_size};
    for (size_t i = 0; i + 1 < node.outputs.size(); ++i) {
      carries.push_back({format("{}/variable_{}", name_of(node), i), ops::Recurrent::kInitialH + i, 1 + i, shape});
    }
  } else if (const auto* loop = node.op.as<ops::Loop>()) {
    for (size_t output = 0; output < loop->carried; ++output) {
      const size_t input = 2 + output;
      if (is_counter(graph, node, *loop, output)) continue;
      const std::string name = format("{}/{}/variable_{}", name_of(node), loop->body->inputs().at(input).name, input);
      carries.push_back({name, input, output, graph.shape(node.inputs[input])});
    }
  }
  return carries;
}

void refuse_recurrence_in_branches(const Graph& graph, const Node* branching = nullptr) {
  for (const Node& node : graph.nodes()) {
    if (branching != nullptr && node.op.is<ops::Recurrent>()) {
      throw Unsupported("{} cannot keep state, since it is inside {}\n  hint: pair its input and output with {}",
                        describe(node), describe(*branching), Remedy::state);
    }
    if (!node.op.is<ops::If>()) continue;
    for (const Graph* body : ops::bodies_of(node.op)) refuse_recurrence_in_branches(*body, &node);
  }
}

/// By value index: whether it is computed from a state.
std::vector<bool> follows_state(const Graph& graph) {
  std::vector<bool> follows(graph.value_count());
  for (const State& state : graph.states()) follows[state.read.index] = true;
  for (const Node& node : graph.nodes()) {
    if (std::none_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return id && follows[id.index]; })) {
      continue;
    }
    for (const ValueId output : node.outputs) follows[output.index] = graph.constant(output) == nullptr;
  }
  return follows;
}

/// The value, if it can be computed ahead of time.
Tensor folded_value(const Graph& graph, ValueId value) {
  Graph folded;
  Copier copier(graph, folded);
  copier.copy_sources();
  for (const Node& node : graph.nodes()) copier.copy(node);
  folded.add_output("", copier(value));
  folded = rewrite(without_dead_code(std::move(folded)), {});
  return folded.fact(folded.outputs().front().value).constant;
}

Tensor initial_value(const Graph& graph, const Node& node, const Carry& carry, ValueId original) {
  if (original) {
    if (Tensor value = folded_value(graph, original)) return value;
    throw Unsupported("{} starts from {}, which is no constant\n  hint: start from zeros, and set the state yourself",
                      describe(node), describe(graph, original));
  }
  if (!carry.shape.is_ranked()) {
    throw Unsupported("the shape of state '{}' is unknown\n  hint: give the input shapes", carry.name);
  }
  Ints sizes;
  for (const Dim& dim : carry.shape.dims()) sizes.push_back(dim.known().value_or(1));
  return {graph.element(node.outputs[carry.output]), sizes};
}

}  // namespace

Graph add_recurrent_state(const Graph& graph, bool start_from_zeros) {
  refuse_recurrence_in_branches(graph);
  const std::vector<bool> has_state = follows_state(graph);
  Graph result;
  Copier copier(graph, result);
  copier.copy_sources();
  for (const Node& node : graph.nodes()) {
    ValueIds inputs = copier(node.inputs);
    std::vector<std::pair<ValueId, size_t>> writes;
    for (const Carry& carry : carries_of(graph, node)) {
      const ValueId start = carry.input < node.inputs.size() ? node.inputs[carry.input] : ValueId{};
      if (start && has_state[start.index]) continue;
      inputs.resize(std::max(inputs.size(), carry.input + 1));
      inputs[carry.input] =
          result.add_state(carry.name, initial_value(graph, node, carry, start_from_zeros ? ValueId{} : start));
      writes.emplace_back(inputs[carry.input], carry.output);
    }
    const Node& copy = result.add_node(node.op, std::move(inputs), node.origins);
    for (size_t i = 0; i < node.outputs.size(); ++i) copier.bind(node.outputs[i], copy.outputs.at(i));
    for (const auto& [state, output] : writes) result.write_state(state, copy.outputs.at(output));
  }
  copier.copy_sinks();
  if (result.states().empty()) {
    throw InvalidArgument(
        "the model has no LSTM, GRU, RNN or loop to keep state in\n  hint: pair an input and an output with {}, or "
        "stream convolutions with {}",
        Remedy::state, Remedy::stream);
  }
  return without_replaced_parts(result, graph);
}

}  // namespace brink
