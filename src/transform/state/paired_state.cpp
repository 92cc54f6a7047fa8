#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/copier.h"
#include "ops/core/checks.h"
#include "ops/movement/slice.h"
#include "transform/state/growth.h"
#include "transform/state/pruning.h"
#include "transform/state/state.h"

namespace brink {
namespace {

struct Pair {
  std::string name;
  ValueId read;
  ValueId write;
  /// The output that `write` names, if it names one.
  std::string output;
  /// The state's shape, as far as the two tensors tell.
  Shape shape = {};
  std::optional<size_t> growth_axis = {};
};

/// The name as the graph spells it, which is without TensorFlow's ":0".
std::string spelling_of(const Graph& graph, const std::string& name) {
  if (find_value(graph, name)) return name;
  std::string other = name.ends_with(":0") ? name.substr(0, name.size() - 2) : name + ":0";
  if (find_value(graph, other)) return other;

  std::vector<std::string> names;
  for (const Port& port : graph.outputs()) names.push_back(port.name);
  for (ValueId id{0}; static_cast<size_t>(id.index) < graph.value_count(); ++id.index) {
    for (const SourceName& source : graph.value(id).names) names.push_back(source.name);
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  const std::vector<std::string> nearest = nearest_names(name, names);
  throw InvalidArgument("there is no tensor '{}' to keep state in\n  hint: {}", name,
                        nearest.empty() ? Hint("{} lists the inputs", Remedy::list_ports)
                                        : Hint("did you mean {}?", quoted_list(nearest)));
}

Shape common_shape(const Shape& read, const Shape& write) {
  if (!read.is_ranked() || !write.is_ranked()) return read.is_ranked() ? read : write;
  Dims dims;
  for (size_t axis = 0; axis < read.rank(); ++axis) dims.push_back(write[axis].is_known() ? write[axis] : read[axis]);
  return dims;
}

/// For a pair that is not appended to: refuses it if its next value is longer all the same.
void refuse_other_growth(const Graph& graph, const Pair& pair, const std::string& read, const std::string& write) {
  const Shape& past = graph.shape(pair.read);
  const Shape& present = graph.shape(pair.write);
  if (!past.is_ranked() || !present.is_ranked() || past.rank() != present.rank()) return;
  for (size_t axis = 0; axis < past.rank(); ++axis) {
    if (past[axis].is_known() || present[axis] == past[axis] || !present[axis].depends_on(past[axis])) continue;
    const Dim added = present[axis] - past[axis];
    if (added.depends_on(past[axis]) || !provably_at_most(0, added)) continue;
    throw InvalidArgument(
        "'{0}' cannot grow into '{1}', which is longer along axis {2} but is not '{0}' with more appended\n"
        "  hint: a state grows by Concat({0}, new); otherwise pass it as an input",
        read, write, axis);
  }
  for (const Port& other : graph.inputs()) {
    const auto axis = other.value != pair.read ? appended_axis(graph, other.value, pair.write) : std::nullopt;
    if (!axis || *axis >= past.rank() || past[*axis].is_known() || graph.shape(other.value)[*axis].is_known()) continue;
    throw InvalidArgument("'{0}' cannot grow into '{1}', which is '{2}' with more appended\n  hint: pair {2}={1}", read,
                          write, other.name);
  }
}

/// Of a cache that grows until it fills a window. An open size that can only be 1 needs no growing.
std::optional<size_t> window_axis(const Graph& graph, const Pair& pair) {
  const Node* cut = graph.producer(pair.write);
  const auto axis =
      cut != nullptr && cut->op.is<ops::Slice>() ? appended_axis(graph, pair.read, cut->inputs[0]) : std::nullopt;
  const Shape& past = graph.shape(pair.read);
  const Shape& present = graph.shape(pair.write);
  if (!axis || !present.is_ranked() || present.rank() != past.rank()) return std::nullopt;
  const Dim& kept = present[*axis];
  return past[*axis].is_known() || kept.is_known() || kept == past[*axis] || provably_at_most(kept, 1) ? std::nullopt
                                                                                                       : axis;
}

std::optional<size_t> growth_axis_of(const Graph& graph, const Pair& pair, std::optional<int64_t> given,
                                     const std::string& read, const std::string& write) {
  const Shape& past = graph.shape(pair.read);
  const Shape& present = graph.shape(pair.write);
  if (!past.is_ranked()) return std::nullopt;
  if (given && (*given < -std::ssize(past.dims()) || *given >= std::ssize(past.dims())))
    throw InvalidArgument("'{}' is {}, and has no axis {} to grow along", read, graph.fact(pair.read).type, *given);
  auto axis = given ? Axis(*given).in(past.rank()) : appended_axis(graph, pair.read, pair.write);
  if (!given && axis && present.is_ranked() && *axis < present.rank() && present[*axis] == past[*axis]) axis.reset();
  if (!axis && has_placeholder(graph, pair.read, pair.write)) return last_open_axis(past);
  if (!axis) axis = window_axis(graph, pair);
  if (!axis) refuse_other_growth(graph, pair, read, write);
  if (!axis || !past[*axis].is_known()) return axis;
  throw InvalidArgument(
      "'{}' cannot grow into '{}': it is {}, with a fixed size along axis {}\n  hint: leave that open, as in {}", read,
      write, graph.fact(pair.read).type, *axis, shape_remedy(read, past, *axis, -1));
}

Pair resolve(const Graph& graph, const StatePair& given) {
  const std::string read = spelling_of(graph, given.read);
  const std::string write = spelling_of(graph, given.write);
  Pair pair{given.name.empty() ? read : given.name, *find_value(graph, read), *find_value(graph, write), {}};
  const auto has_name = [](const std::vector<Port>& ports, const std::string& name) {
    return std::any_of(ports.begin(), ports.end(), [&](const Port& port) { return port.name == name; });
  };
  if (has_name(graph.outputs(), write)) pair.output = write;

  const TensorType& from = graph.fact(pair.write).type;
  const TensorType& to = graph.fact(pair.read).type;
  if (has_name(graph.outputs(), read) && has_name(graph.inputs(), write) && !has_name(graph.inputs(), read)) {
    throw InvalidArgument("'{0}' is an output and '{1}' an input\n  hint: the input comes first: {1}={0}", read, write);
  }
  pair.growth_axis = growth_axis_of(graph, pair, given.axis, read, write);
  const Shape next = pair.growth_axis ? ops::with_size(to.shape, *pair.growth_axis, Dim::unknown()) : to.shape;
  if (from.element != to.element || !compatible(from.shape, next)) {
    throw InvalidArgument(
        "'{}' is {}, so it cannot take the last value of '{}', which is {}\n  hint: {}", read, to, write, from,
        pair.growth_axis ? "a growing state keeps its type and its other sizes" : "a state keeps one shape and type");
  }
  pair.shape = pair.growth_axis ? to.shape : common_shape(to.shape, from.shape);
  if (!pair.shape.is_ranked()) {
    throw InvalidArgument("the shape of state '{}' is unknown\n  hint: give it, as in {}", read,
                          Remedy{Remedy::input_shape, {read, "1,128"}});
  }
  return pair;
}

void require_distinct(const Graph& graph, const Pair& pair, std::span<const Pair> earlier) {
  const auto clashes = [&](const auto& other) { return other.read == pair.read || other.name == pair.name; };
  if (std::any_of(earlier.begin(), earlier.end(), clashes) ||
      std::any_of(graph.states().begin(), graph.states().end(), clashes)) {
    throw InvalidArgument("'{}' is a state already", pair.name);
  }
  for (const Pair& other : earlier) {
    if (pair.output.empty() || other.output != pair.output) continue;
    throw InvalidArgument("output '{}' is paired with both '{}' and '{}'", pair.output, other.name, pair.name);
  }
}

Tensor initial_value(const Graph& graph, const Pair& pair, int64_t open_size) {
  if (const Tensor* constant = graph.constant(pair.read)) return *constant;
  Ints sizes;
  for (const Dim& dim : pair.shape.dims()) sizes.push_back(dim.known().value_or(open_size));
  const TensorType& type = graph.fact(pair.read).type;
  if (!type.quantization || type.quantization->zero_points.size() != 1) return {type.element, sizes};
  return filled(type.element, sizes, static_cast<double>(type.quantization->zero_points.front()));
}

Graph with_pairs(const Graph& graph, std::span<const Pair> pairs, int64_t open_size) {
  Graph result;
  Copier copier(graph, result);
  std::map<ValueId, ValueId> states;
  std::vector<std::pair<ValueId, ValueId>> kept;
  for (const Pair& pair : pairs) {
    states[pair.read] = pair.growth_axis
                            ? result.add_growing_state(pair.name, graph.fact(pair.read).type, *pair.growth_axis)
                            : result.add_state(pair.name, initial_value(graph, pair, open_size));
    if (has_placeholder(graph, pair.read, pair.write)) kept.emplace_back(pair.read, pair.write);
    copier.bind(pair.read, states[pair.read]);
  }
  copier.copy_sources();

  // What the inner tensors that became states would have been. Paired with itself, a tensor is delayed by one step.
  std::map<ValueId, ValueId> computed;
  for (const Node& node : graph.nodes()) {
    const Node& copy = result.add_node(without_placeholders(graph, node, kept), copier(node.inputs), node.origins);
    for (size_t i = 0; i < node.outputs.size(); ++i) copier.bind(node.outputs[i], copy.outputs.at(i));
    for (const ValueId output : node.outputs) {
      if (!states.contains(output)) continue;
      computed[output] = copier(output);
      copier.bind(output, states[output]);
    }
  }

  const auto is_paired = [&](const Port& port) {
    return std::any_of(pairs.begin(), pairs.end(), [&](const Pair& p) { return p.output == port.name; });
  };
  // A model without outputs would be of no use, and no format holds one.
  const bool keeps_outputs = std::all_of(graph.outputs().begin(), graph.outputs().end(), is_paired);
  for (const Port& port : graph.outputs()) {
    if (keeps_outputs || !is_paired(port)) result.add_output(port.name, copier(port.value));
  }
  for (const State& state : graph.states()) result.write_state(copier(state.read), copier(state.write));
  for (const Pair& pair : pairs) {
    const bool is_delay = pair.write == pair.read && computed.contains(pair.read);
    result.write_state(states[pair.read], is_delay ? computed[pair.read] : copier(pair.write));
  }
  return without_replaced_parts(result, graph);
}

/// What to try for the sizes that are open in a state, the likeliest first. They are nearly always the batch.
Ints open_size_candidates(const Graph& graph, std::span<const Pair> pairs) {
  const bool is_unrelated = std::all_of(pairs.begin(), pairs.end(), [&](const Pair& pair) {
    return pair.growth_axis || pair.shape.is_static() || graph.shape(pair.read) == graph.shape(pair.write);
  });
  for (const Port& port : graph.inputs()) {
    if (std::any_of(pairs.begin(), pairs.end(), [&](const Pair& pair) { return pair.read == port.value; })) continue;
    const Shape& shape = graph.shape(port.value);
    if (!shape.is_ranked() || shape.rank() < 2 || shape[0].known().value_or(1) == 1) continue;
    return is_unrelated ? Ints{1, shape[0].value()} : Ints{shape[0].value(), 1};
  }
  return {1};
}

}  // namespace

Graph add_state(const Graph& graph, std::span<const StatePair> given) {
  std::vector<Pair> pairs;
  for (const StatePair& names : given) {
    Pair pair = resolve(graph, names);
    require_distinct(graph, pair, pairs);
    pairs.push_back(std::move(pair));
  }

  Hint first_failure;
  for (const int64_t open_size : open_size_candidates(graph, pairs)) {
    try {
      return with_pairs(graph, pairs, open_size);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::invalid_model) throw;
      if (first_failure.text.empty()) first_failure = Hint("{}", error);
    }
  }
  throw InvalidArgument("the state does not fit the model: {}\n  hint: a state keeps one shape; give it, as in {}",
                        first_failure, Remedy{Remedy::input_shape, {given.front().read, "1,128"}});
}

}  // namespace brink
