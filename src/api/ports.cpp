#include "api/ports.h"

#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"
#include "graph/operators/quantization.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantization.h"
#include "ops/quantized/quantize_linear.h"

namespace brink {
namespace {

TensorInfo info_of(const std::string& name, const TensorType& type) {
  TensorInfo info{name, type.element};
  if (!type.shape.is_ranked()) return info;
  info.shape.emplace();
  for (const Dim& dim : type.shape.dims()) info.shape->push_back({dim.known(), dim.is_known() ? "" : to_string(dim)});
  return info;
}

std::string_view without_port_zero(std::string_view name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

bool only_rearranges(const Op& op) { return op.is<ops::Transpose>() || ops::only_reshapes(op); }

/// TFLite declares it. In ONNX and IR it is that of the conversion which makes or reads the integers.
ops::QuantizationPtr quantization_near(const Graph& graph, ValueId value) {
  if (const auto& declared = graph.fact(value).type.quantization) return declared;
  const Node* source = graph.producer(value);
  while (source != nullptr && only_rearranges(source->op)) source = graph.producer(source->inputs[0]);
  if (source != nullptr && source->op.is<ops::QuantizeLinear>()) return ops::quantization_of(graph, *source);
  for (const Node& node : graph.nodes()) {
    if (node.inputs.empty() || node.inputs[0] != value) continue;
    if (node.op.is<ops::DequantizeLinear>()) return ops::quantization_of(graph, node);
    if (only_rearranges(node.op)) value = node.outputs[0];
  }
  return nullptr;
}

TensorInfo port_info(const Graph& graph, const std::string& name, const TensorType& type, ValueId value) {
  TensorInfo info = info_of(name, type);
  const ops::QuantizationPtr found = is_float(type.element) ? nullptr : quantization_near(graph, value);
  if (found && found->scales.size() == 1) info.quantization = {found->scales[0], found->zero_points[0]};
  return info;
}

}  // namespace

Ports::Ports(const Graph& graph) {
  const auto describe_port = [&](const Port& port) {
    return port_info(graph, port.name, graph.fact(port.value).type, port.value);
  };
  for (const Port& port : graph.inputs()) inputs.push_back(describe_port(port));
  for (const Port& port : graph.outputs()) outputs.push_back(describe_port(port));
  for (const State& state : graph.states())
    states.push_back(port_info(graph, state.name, {state.initial.type(), graph.shape(state.read)}, state.read));
}

size_t index_of(std::span<const TensorInfo> ports, std::string_view name, std::string_view kind) {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == name) return i;
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (without_port_zero(ports[i].name) == without_port_zero(name)) return i;
  }

  if (ports.empty()) throw InvalidArgument("there is no {0} '{1}': the model has no {0}s", kind, name);
  std::vector<std::string> names;
  for (const TensorInfo& port : ports) names.push_back(port.name);
  const std::vector<std::string> nearest = nearest_names(name, names);
  const std::string hint = nearest.empty() ? "" : format("\n  hint: did you mean {}?", quoted_list(nearest));
  throw InvalidArgument("there is no {0} '{1}'; the model's {0}s are {2}{3}", kind, name, quoted_list(names), hint);
}

Shape requested_shape(std::string_view name, const Ints& sizes) {
  if (sizes.size() > limits::kRank || std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < -1; })) {
    throw InvalidArgument("input '{}' cannot have the shape {}: a shape has at most {} sizes, each -1 or more", name,
                          sizes, limits::kRank);
  }
  Dims dims;
  for (const int64_t size : sizes) dims.push_back(size == -1 ? Dim::unknown() : Dim(size));
  return dims;
}

bool fits(const Tensor& tensor, const TensorInfo& port) {
  if (!tensor || tensor.type() != port.type) return false;
  return !port.shape || std::equal(port.shape->begin(), port.shape->end(), tensor.shape().begin(), tensor.shape().end(),
                                   [](const Dimension& dim, int64_t size) { return dim.size.value_or(size) == size; });
}

std::optional<std::vector<int64_t>> TensorInfo::static_shape() const {
  if (!shape) return std::nullopt;
  Ints sizes;
  for (const Dimension& dimension : *shape) {
    if (!dimension.size) return std::nullopt;
    sizes.push_back(*dimension.size);
  }
  return sizes;
}

std::string to_string(const Dimension& dimension) {
  return dimension.size ? std::to_string(*dimension.size) : dimension.symbol;
}

std::string to_string(const TensorInfo& info) {
  return info.shape ? format("{}{}", info.type, *info.shape) : format("{}[...]", info.type);
}

}  // namespace brink
