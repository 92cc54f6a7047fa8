#include "transform/prepare/preprocess.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/copier.h"
#include "graph/operators/build.h"
#include "transform/prepare/axis_names.h"
#include "transform/prepare/batch.h"

namespace brink {
namespace {

constexpr int64_t kColours = 3;

size_t find_port(const std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  if (name.empty() && ports.size() == 1) return 0;
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end() && name.ends_with(":0")) {
    found = std::find(names.begin(), names.end(), name.substr(0, name.size() - 2));
  }
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  if (name.empty()) throw InvalidArgument("say which {} is meant: the model has {}", kind, quoted_list(names));
  throw InvalidArgument("the model has no {} '{}': it has {}", kind, name, quoted_list(names));
}

/// For each port, its request or null.
template <class Request>
std::vector<const Request*> by_port(const std::vector<Port>& ports, const std::vector<Request>& requests,
                                    std::string_view kind) {
  std::vector<const Request*> result(ports.size());
  for (const Request& request : requests) {
    const size_t index = find_port(ports, request.name, kind);
    if (result[index] != nullptr) throw InvalidArgument("{} '{}' is described twice", kind, ports[index].name);
    result[index] = &request;
  }
  return result;
}

size_t rank_of(const Shape& shape) {
  if (!shape.is_ranked())
    throw InvalidArgument("its shape is not known\n  hint: give one with {}", Remedy::input_shape);
  return shape.rank();
}

/// The Transpose from the model's layout to the caller's; empty if the caller's is not given.
Ints towards_caller(const Layout& layout, const Shape& shape) {
  if (layout.model.empty() && layout.caller.empty()) return {};
  if (layout.model.empty()) {
    throw InvalidArgument("layout '{}' is asked for, but the model's own is not given\n  hint: give both, as in {}",
                          layout.caller, Remedy{Remedy::caller_layout, {"nhwc", "nchw"}});
  }
  const AxisNames model(layout.model, rank_of(shape));
  return layout.caller.empty() ? Ints{} : model.permutation_to(AxisNames(layout.caller, shape.rank()));
}

size_t channel_axis(const Layout& layout, const Shape& shape, int64_t channels) {
  const size_t rank = rank_of(shape);
  if (!layout.model.empty()) {
    const auto axis = AxisNames(layout.model, rank).find("c");
    if (!axis) throw InvalidArgument("layout '{}' has no channel axis 'c'", layout.model);
    if (provably_different(shape[*axis], channels)) {
      throw InvalidArgument("it has {} channels, where {} are needed", shape[*axis], channels);
    }
    return *axis;
  }
  // From four axes on, the first is the batch.
  std::vector<size_t> fitting;
  for (size_t axis = rank >= 4 ? 1 : 0; axis < rank; ++axis) {
    if (shape[axis] == channels) fitting.push_back(axis);
  }
  if (fitting.size() == 1) return fitting[0];
  throw InvalidArgument("{} of size {} to be the channels\n  hint: name the axes, as in {}",
                        fitting.empty() ? "it has no axis" : "it has more than one axis", channels,
                        Remedy{Remedy::layout, {"nchw"}});
}

/// A constant that applies `values` along the channels of x.
ValueId per_channel(Builder& b, ValueId x, std::vector<double> values, const InputPreprocessing& request) {
  if (!is_float(b.element(x))) throw InvalidArgument("a mean or a scale needs an input of floats");
  if (!std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); })) {
    throw InvalidArgument("{} are not all finite", values);
  }
  if (values.size() == 1) return ops::scalar_like(b, x, values[0]);
  if (request.reverse_channels) std::reverse(values.begin(), values.end());
  Ints sizes(rank_of(b.shape(x)), 1);
  sizes[channel_axis(request.layout, b.shape(x), std::ssize(values))] = std::ssize(values);
  return b.constant(from_reals(b.element(x), sizes, values));
}

/// Adds the caller's input, and returns what the model reads.
ValueId preprocessed_input(Graph& graph, const std::string& name, const TensorType& model_type,
                           const InputPreprocessing& request) {
  Builder b(graph);
  const auto begin_step = [&](const std::string& step, const std::string& op) {
    b.set_origins({{name + "/" + step, op}});
  };
  const Ints permutation = towards_caller(request.layout, model_type.shape);
  TensorType type{request.type.value_or(model_type.element), model_type.shape};
  if (!permutation.empty()) type.shape = permuted(type.shape.dims(), permutation);
  ValueId x = graph.add_input(name, type);

  begin_step("type", "Cast");
  x = ops::cast(b, x, model_type.element);
  begin_step("layout", "Transpose");
  x = ops::transpose(b, x, inverse_permutation(permutation));
  // The reversal goes last, with the values reversed to match, so that it can fold into a convolution, which
  // the mean does not.
  if (!request.mean.empty()) {
    begin_step("mean", "Sub");
    x = ops::sub(b, x, per_channel(b, x, request.mean, request));
  }
  if (!request.scale.empty()) {
    if (std::count(request.scale.begin(), request.scale.end(), 0.0) > 0) {
      throw InvalidArgument("values are divided by the scale, so it cannot be 0");
    }
    begin_step("scale", "Div");
    x = ops::div(b, x, per_channel(b, x, request.scale, request));
  }
  if (request.reverse_channels) {
    begin_step("reverse_channels", "Gather");
    const size_t axis = channel_axis(request.layout, b.shape(x), kColours);
    x = ops::gather(b, x, ops::integers(b, {2, 1, 0}), static_cast<int64_t>(axis));
  }
  return x;
}

/// Runs `work`, and puts the port's name and type in front of its errors.
template <class Work>
auto for_port(const Graph& graph, const Port& port, std::string_view kind, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw with_context(error, format("{} '{}', {}", kind, port.name, graph.fact(port.value).type));
  }
}

std::optional<size_t> batch_axis(const Shape& shape, const InputPreprocessing* request) {
  if (request != nullptr && !request->layout.model.empty()) {
    return AxisNames(request->layout.model, rank_of(shape)).find("n");
  }
  return rank_of(shape) > 0 ? std::optional<size_t>(0) : std::nullopt;
}

Graph with_boundary(const Graph& graph, std::span<const InputPreprocessing* const> inputs,
                    std::span<const OutputLayout* const> outputs) {
  Graph result;
  Copier copier(graph, result);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = graph.inputs()[i];
    const TensorType& type = graph.fact(port.value).type;
    copier.bind(port.value, for_port(graph, port, "input", [&] {
                  return inputs[i] != nullptr ? preprocessed_input(result, port.name, type, *inputs[i])
                                              : result.add_input(port.name, type);
                }));
  }
  copier.copy_sources();
  for (const Node& node : result.nodes()) result.info.source_nodes.push_back(node.origins.front());
  for (const Node& node : graph.nodes()) copier.copy(node);

  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = graph.outputs()[i];
    ValueId y = copier(port.value);
    if (outputs[i] != nullptr) {
      Builder b(result, {{port.name + "/layout", "Transpose"}});
      y = ops::transpose(
          b, y, for_port(graph, port, "output", [&] { return towards_caller(outputs[i]->layout, b.shape(y)); }));
      if (y != copier(port.value)) result.info.source_nodes.push_back(b.origins().front());
    }
    result.add_output(port.name, y);
  }
  for (const State& state : graph.states()) result.write_state(copier(state.read), copier(state.write));
  return result;
}

}  // namespace

Graph add_preprocessing(const Graph& graph, const Preprocessing& preprocessing) {
  const auto inputs = by_port(graph.inputs(), preprocessing.inputs, "input");
  const auto outputs = by_port(graph.outputs(), preprocessing.outputs, "output");
  if (!preprocessing.batch) return with_boundary(graph, inputs, outputs);

  std::vector<std::optional<size_t>> axes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = graph.inputs()[i];
    axes.push_back(for_port(graph, port, "input", [&] { return batch_axis(graph.shape(port.value), inputs[i]); }));
  }
  return with_boundary(with_batch(graph, *preprocessing.batch, axes), inputs, outputs);
}

}  // namespace brink
