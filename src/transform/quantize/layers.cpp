// Groups nodes as integer kernels will fuse them, so that nothing is rounded in between: a product or a sum takes the
// bias and the clamp that alone read it. A layer's kind is its operator's QuantizationRole, refined by which of its
// inputs are constants.
#include "transform/quantize/layers.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "base/wildcard.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/quantization.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/matmul.h"
#include "ops/movement/pad.h"
#include "ops/movement/shape_of.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/integer/fusion.h"

namespace brink::quantizer {
namespace {

using Kind = Layer::Kind;
using Arithmetic = ops::Binary::Function;

/// Zero is the one filler that every format holds exactly.
bool fills_with_zero(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Pad>() || node.inputs.size() <= 2) return true;
  const Tensor* filler = graph.constant(node.inputs[2]);
  return filler != nullptr && real_at(*filler, 0) == 0;
}

bool is_source(const Graph& graph, const Node& node) {
  if (!node.op.is<ops::Cast>() && !node.op.is<ops::DequantizeLinear>()) return false;
  const ElementType type = graph.element(node.inputs[0]);
  if (type != ElementType::u8 && type != ElementType::i8 && type != ElementType::i16) return false;
  const ops::QuantizationPtr quantization = ops::quantization_of(graph, node);
  return node.op.is<ops::Cast>() || (quantization && quantization->scales.size() == 1);
}

/// Whether the node has a constant input, of one element if `must_be_single`.
bool has_constant(const Graph& graph, const Node& node, bool must_be_single) {
  return std::ranges::any_of(node.inputs, [&](ValueId input) {
    return graph.constant(input) != nullptr && (!must_be_single || graph.constant(input)->size() == 1);
  });
}

Kind kind_of(const Graph& graph, const Node& node) {
  if (is_source(graph, node)) return Kind::source;
  const QuantizationRole role = node.op.quantization_role();
  switch (role.kind) {
    case QuantizationRole::Kind::product:
      return Kind::product;
    case QuantizationRole::Kind::selection:
      return fills_with_zero(graph, node) ? Kind::movement : Kind::other;
    case QuantizationRole::Kind::sum:
      return role.is_elementwise && has_constant(graph, node, false) ? Kind::function : Kind::sum;
    case QuantizationRole::Kind::function:
      return Kind::function;
    case QuantizationRole::Kind::none:
      break;
  }
  const bool fits_a_table = role.is_elementwise && has_constant(graph, node, true);
  return fits_a_table ? Kind::function : Kind::other;
}

Range bounds_of(const Op& op) {
  const QuantizationRole role = op.quantization_role();
  return {role.lowest, role.highest};
}

/// What a Relu or a Clip lets through.
std::optional<Range> clamp_of(const Op& op) {
  const auto* unary = op.as<ops::Unary>();
  if (unary == nullptr) return std::nullopt;
  const bool clips = unary->function == ops::Unary::Function::clip && unary->alpha <= unary->beta;
  return clips || unary->function == ops::Unary::Function::relu ? std::optional(bounds_of(op)) : std::nullopt;
}

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  const Tensor reals = converted(tensor, ElementType::f32);
  for (const float value : reals.values<float>()) {
    if (!std::isfinite(value)) return Range::everything().high;
    largest = std::max<double>(largest, std::abs(value));
  }
  return largest;
}

class LayerFinder {
 public:
  LayerFinder(const Graph& graph, const std::vector<std::int32_t>& uses, const integer::MayFuse& may_join)
      : graph_(graph),
        uses_(uses),
        may_join_(may_join),
        last_reader_(graph.value_count()),
        is_data_(graph.value_count()) {
    for (const Port& port : graph.inputs()) is_data_[port.value.index] = true;
    for (const State& state : graph.states()) is_data_[state.read.index] = true;
    for (const Node& node : graph.nodes()) {
      bool reads_data = false;
      for (const ValueId input : node.inputs) {
        if (!input) continue;
        last_reader_[input.index] = &node;
        reads_data = reads_data || is_data_[input.index];
      }
      for (const ValueId output : node.outputs) is_data_[output.index] = reads_data && !node.op.is<ops::ShapeOf>();
    }
  }

  std::optional<Layer> layer_from(const Node& node) const {
    Layer layer{.kind = kind_of(graph_, node), .node = &node, .origins = node.origins, .bounds = bounds_of(node.op)};
    for (const ValueId output : node.outputs) {
      if (is_real(output) && is_data_[output.index]) layer.results.push_back(output);
    }
    find_operands(layer);
    const auto is_data = [&](ValueId value) { return is_data_[value.index]; };
    if (layer.kind != Kind::source && std::none_of(layer.operands.begin(), layer.operands.end(), is_data)) {
      return std::nullopt;
    }
    // What turns floats into labels or flags, as ArgMax does, is a layer too. A conversion to integers is none.
    if (layer.results.empty()) {
      if (layer.kind == Kind::source || node.op.is<ops::ShapeOf>() || node.op.is<ops::QuantizeLinear>()) {
        return std::nullopt;
      }
      layer.kind = Kind::other;
    }
    if (layer.kind == Kind::product || layer.kind == Kind::sum ||
        (layer.kind == Kind::function && node.op.is<ops::Binary>())) {
      take_followers(layer);
    }
    if (layer.kind == Kind::product) layer.origins = main_first(std::move(layer.origins));
    layer.obstacle = obstacle_of(layer);
    return layer;
  }

 private:
  bool is_real(ValueId value) const { return value && is_float(graph_.element(value)); }
  bool is_constant(ValueId value) const { return value && graph_.constant(value) != nullptr; }

  void find_operands(Layer& layer) const {
    const Node& node = *layer.node;
    if (layer.kind == Kind::product && is_constant(node.inputs[1])) {
      layer.weights = node.inputs[1];
      layer.bias = node.inputs.size() > 2 ? node.inputs[2] : ValueId{};
    }
    const auto* binary = node.op.as<ops::Binary>();
    const bool reads_one = layer.weights || layer.kind == Kind::movement || node.op.quantization_role().operands == 1;
    // A divisor or an exponent stays exact: it goes into a table.
    const bool rounds_constants =
        layer.kind != Kind::other &&
        (binary == nullptr || (binary->function != Arithmetic::div && binary->function != Arithmetic::pow));
    for (const ValueId input : std::span(node.inputs).first(reads_one ? 1 : node.inputs.size())) {
      if (is_real(input) && (rounds_constants || !is_constant(input))) layer.operands.push_back(input);
    }
  }

  void take_followers(Layer& layer) const {
    const auto next = [&]() -> const Node* {
      const Node* reader = uses_[layer.results[0].index] == 1 ? last_reader_[layer.results[0].index] : nullptr;
      const bool may_join =
          reader != nullptr && (!may_join_ || (may_join_(graph_, *layer.node) && may_join_(graph_, *reader)));
      return may_join ? reader : nullptr;
    };
    const auto take = [&](const Node* node) {
      layer.results = node->outputs;
      for (const Origin& origin : node->origins) {
        if (std::find(layer.origins.begin(), layer.origins.end(), origin) == layer.origins.end()) {
          layer.origins.push_back(origin);
        }
      }
      return node;
    };
    if (const ValueId bias = next() != nullptr ? matmul_bias(layer, *next()) : ValueId{}) {
      layer.bias = bias;
      layer.bias_add = take(next());
    }
    if (const auto clamp = next() != nullptr ? clamp_of(next()->op) : std::nullopt) {
      layer.bounds = *clamp;
      layer.activation = take(next());
    }
  }

  /// What `reader` adds to each column of the layer's product, if that is all it does.
  ValueId matmul_bias(const Layer& layer, const Node& reader) const {
    const ValueId product = layer.results[0];
    if (!layer.node->op.is<ops::MatMul>() || !layer.weights || graph_.shape(layer.weights).rank() != 2 ||
        reader.op != ops::Binary{Arithmetic::add} || graph_.shape(reader.outputs[0]) != graph_.shape(product)) {
      return {};
    }
    const ValueId addend = reader.inputs[reader.inputs[0] == product ? 1 : 0];
    const Tensor* bias = graph_.constant(addend);
    const bool fits = bias != nullptr && bias->rank() > 0 && bias->size() == bias->shape().back() &&
                      graph_.shape(product).dims().back() == bias->size();
    return fits ? addend : ValueId{};
  }

  std::string obstacle_of(const Layer& layer) const {
    const Node& node = *layer.node;
    if (!ops::bodies_of(node.op).empty()) return "layers inside a branch or a loop are not calibrated";
    if (layer.kind == Kind::product && !node.op.is<ops::MatMul>() &&
        (!layer.weights || (layer.bias && !is_constant(layer.bias)))) {
      return "its weights are not constant";
    }
    for (const ValueId input : node.inputs) {
      if (!is_real(input) || !is_constant(input)) continue;
      if (input == layer.weights && graph_.constant(input)->size() == 0) return "it has no weights";
      const double largest = largest_magnitude(*graph_.constant(input));
      if (!std::isfinite(largest)) return "a constant of it is not finite";
      constexpr double kLeastMask = 1e4;
      if (node.op == ops::Binary{Arithmetic::add} && largest >= kLeastMask) return "it adds a mask of huge numbers";
    }
    const bool has_finite_bias = !layer.bias || std::isfinite(largest_magnitude(*graph_.constant(layer.bias)));
    return has_finite_bias ? "" : "a constant of it is not finite";
  }

  const Graph& graph_;
  const std::vector<std::int32_t>& uses_;
  const integer::MayFuse& may_join_;
  std::vector<const Node*> last_reader_;
  /// By value: whether it follows from the contents of an input or a state, and not from sizes alone.
  std::vector<bool> is_data_;
};

}  // namespace

Layers::Layers(const Graph& graph, const integer::MayFuse& may_join)
    : graph_(&graph), uses_(count_uses(graph)), readers_(graph.value_count()) {
  const LayerFinder finder(graph, uses_, may_join);
  for (const Node& node : graph.nodes()) {
    std::optional<Layer> layer = by_node_.contains(&node) ? std::nullopt : finder.layer_from(node);
    if (!layer) continue;
    for (const Node* part : {layer->node, layer->bias_add, layer->activation}) {
      if (part != nullptr) by_node_[part] = size();
    }
    for (const ValueId operand : layer->operands) readers_[operand.index].push_back(size());
    layers_.push_back(*std::move(layer));
  }
}

std::optional<size_t> Layers::of(const Node& node) const {
  const auto found = by_node_.find(&node);
  return found == by_node_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<size_t> Layers::producer(ValueId value) const {
  const Node* node = graph_->producer(value);
  return node != nullptr ? of(*node) : std::nullopt;
}

std::optional<size_t> Layers::sole_reader(ValueId value) const {
  return uses_[value.index] == 1 && readers(value).size() == 1 ? std::optional(readers(value)[0]) : std::nullopt;
}

std::vector<size_t> Layers::named(const std::string& pattern) const {
  std::vector<size_t> by_node;
  std::vector<size_t> by_tensor;
  std::vector<std::string> known;
  for (size_t index = 0; index < size(); ++index) {
    const auto offer = [&](const std::string& name, std::vector<size_t>& found) {
      known.push_back(name);
      if (means_name(pattern, name) && (found.empty() || found.back() != index)) found.push_back(index);
    };
    const Layer& layer = layers_[index];
    for (const Origin& origin : layer.origins) offer(origin.name, by_node);
    for (const Node* part : {layer.node, layer.bias_add, layer.activation}) {
      if (part == nullptr) continue;
      for (const ValueId output : part->outputs) {
        for (const SourceName& source : graph_->value(output).names) offer(source.name, by_tensor);
      }
    }
  }
  if (!by_node.empty() || !by_tensor.empty()) return by_node.empty() ? by_tensor : by_node;
  std::sort(known.begin(), known.end());
  known.erase(std::unique(known.begin(), known.end()), known.end());
  const std::vector<std::string> nearest = nearest_names(pattern, known);
  throw InvalidArgument("no layer that computes in float is named '{}'\n  hint: {}", pattern,
                        nearest.empty() ? Hint("{} lists the layers", Remedy::list_precision)
                                        : Hint("the nearest are {}", quoted_list(nearest)));
}

bool means_name(std::string_view pattern, std::string_view name) {
  return matches_wildcard(pattern, name) || pattern == name.substr(0, name.find(';', 1)) ||
         pattern == format("{}:0", name);
}

Format source_format(const Graph& graph, const Layer& layer) {
  const ops::QuantizationPtr given = ops::quantization_of(graph, *layer.node);
  const ElementType type = graph.element(layer.node->inputs[0]);
  return given ? Format{type, given->scales[0], given->zero_points[0]} : Format{type};
}

Origins main_first(Origins origins) {
  const auto main = std::find_if(origins.begin(), origins.end(), [](const Origin& origin) {
    const std::string op = lower_case(origin.op);
    const auto has = [&](std::string_view part) { return op.find(part) != std::string::npos; };
    return (has("conv") && !has("convert")) || has("matmul") || has("gemm") || has("fully");
  });
  if (main != origins.end()) std::rotate(origins.begin(), main, main + 1);
  return origins;
}

}  // namespace brink::quantizer
