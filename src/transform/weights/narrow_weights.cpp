#include "transform/weights/narrow_weights.h"

#include <algorithm>

#include "base/numbers.h"
#include "brink/error.h"
#include "graph/copier.h"
#include "graph/evaluate.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/nibbles.h"
#include "graph/rewrite.h"
#include "ops/elementwise/cast.h"
#include "ops/indexing/gather.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/decode_weights.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/weights/block_weights.h"
#include "transform/weights/encoded_results.h"

namespace brink {
namespace {

bool is_large_and_narrow(const Graph& graph, ValueId value) {
  const Tensor* constant = value ? graph.constant(value) : nullptr;
  return constant != nullptr && is_worth_keeping_narrow(*constant);
}

/// Whether constant folding would turn a narrow input into f32.
bool widens(const Graph& graph, const Node& node) {
  return (node.op.is<ops::Cast>() || node.op.is<ops::DequantizeLinear>()) && node.op.is_foldable() &&
         graph.element(node.outputs[0]) == ElementType::f32;
}

bool rearranges(const Node& node) {
  return node.op.is<ops::Identity>() || node.op.is<ops::Transpose>() || node.op.only_reshapes();
}

bool reads_narrow_constant(const Graph& graph, const Node& node) {
  return is_large_and_narrow(graph, node.inputs[0]) && graph.facts(node.inputs).all_constant();
}

bool widens_weights(const Graph& graph, const Node& node) {
  if (!widens(graph, node)) return false;
  ValueId source = node.inputs[0];
  while (graph.producer(source) != nullptr && rearranges(*graph.producer(source)))
    source = graph.producer(source)->inputs[0];
  return is_large_and_narrow(graph, source);
}

/// The node that makes a value of large narrow weights alone; null if there is none.
const Node* decoder_of(const Graph& graph, ValueId value) {
  const Node* node = value ? graph.producer(value) : nullptr;
  const bool dequantizes = node != nullptr && node->op.is<ops::DequantizeLinear>();
  return is_encoded(graph, value) || (dequantizes && reads_narrow_constant(graph, *node)) ? node : nullptr;
}

bool has_narrow_weights(const Graph& graph);

bool takes_narrow_weights_inside(const Graph& graph, const Node& node) {
  const std::vector<const Graph*> bodies = ops::bodies_of(node.op);
  const auto is_narrow = [&](ValueId input) {
    return is_large_and_narrow(graph, input) || decoder_of(graph, input) != nullptr;
  };
  return !bodies.empty() && (std::ranges::any_of(node.inputs, is_narrow) ||
                             std::ranges::any_of(bodies, [](const Graph* body) { return has_narrow_weights(*body); }));
}

bool has_narrow_weights(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    return widens_weights(graph, node) || starts_direct_reading(graph, node) ||
           takes_narrow_weights_inside(graph, node);
  });
}

ValueIds encode_widening(Patch& patch) {
  if (!widens(patch.graph(), patch.node()) || !reads_narrow_constant(patch.graph(), patch.node())) return {};
  std::optional<EncodedTensor> weights = EncodedTensor{*patch.constant_value(patch.input(0))};
  if (patch.node().op.is<ops::DequantizeLinear>()) {
    weights = encoded_result(patch.graph(), patch.node());
  } else if (!is_float(weights->stored.type())) {
    weights->scales = filled(ElementType::f32, Ints(weights->stored.rank(), 1), 1);
    weights->block = weights->stored.shape();
  }
  return weights ? ValueIds{emit_encoded(patch.graph(), *weights)} : ValueIds{};
}

/// The body with its own copy of each argument that is a constant, or is decoded from constants. The arguments are the
/// last inputs of both the node and the body.
Graph with_own_weights(const Graph& body, const Graph& outer, const Node& node) {
  const auto* loop = node.op.as<ops::Loop>();
  const size_t first_invariant = loop != nullptr ? 2 + loop->carried : 0;
  Graph result;
  Copier copier(body, result);
  Copier from_outside(outer, result);
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    const Port& port = body.inputs()[i];
    ValueId value = result.add_input(port.name, body.fact(port.value).type);
    const ValueId argument =
        i < first_invariant ? ValueId{} : node.inputs[node.inputs.size() - body.inputs().size() + i];
    if (const Node* decoder = decoder_of(outer, argument)) {
      value = from_outside.copy(*decoder).outputs[0];
    } else if (argument && outer.constant(argument) != nullptr) {
      value = result.add_constant(*outer.constant(argument));
    }
    copier.bind(port.value, value);
  }
  copier.copy_sources();
  for (const Node& inner : body.nodes()) copier.copy(inner);
  copier.copy_sinks();
  return result;
}

Graph with_encoded_weights(Graph graph);

/// The arguments that the bodies then no longer read are left for simplify() to drop.
ValueIds move_weights_into_bodies(Patch& patch) {
  if (!takes_narrow_weights_inside(patch.graph(), patch.node())) return {};
  const Op op = ops::transform_bodies(patch.node().op, [&](const Graph& body) {
    try {
      return with_encoded_weights(with_own_weights(body, patch.graph(), patch.node()));
    } catch (const Error& error) {
      // A body that cannot run on its arguments is an error only if it is ever asked to.
      if (error.kind() == Error::Kind::internal) throw;
      return body;
    }
  });
  return patch.emit_all(op, patch.node().inputs);
}

bool reads_only_weights(const Graph& graph, const Node& node) {
  return std::ranges::all_of(node.inputs, [&](ValueId input) { return !input || is_weight(graph, input); });
}

bool must_decode(const Graph& graph, const Node& node, size_t input) {
  return is_encoded(graph, node.inputs[input]) && (!reads_as_weights(node, input) || reads_only_weights(graph, node));
}

/// A body gets its own copy of the weights instead.
bool is_settled(const Graph& graph, const Node& node) {
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (must_decode(graph, node, input)) return !node.op.bodies().empty();
  }
  return true;
}

/// By the value of a DecodeWeights: the constant that it was decoded to, which its other readers share.
using DecodedValues = std::map<ValueId, ValueId>;

ValueIds settle_reader(Patch& patch, DecodedValues& decoded) {
  const Node& node = patch.node();
  if (is_settled(patch.graph(), node)) return {};
  const bool folds = reads_only_weights(patch.graph(), node);

  ValueIds results;
  for (const EncodedTensor& result : folds ? encoded_results(patch.graph(), node) : std::vector<EncodedTensor>()) {
    results.push_back(is_worth_keeping_narrow(result.stored) ? emit_encoded(patch.graph(), result)
                                                             : patch.constant(result.decoded()));
  }
  if (!results.empty()) return results;

  ValueIds inputs = node.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!must_decode(patch.graph(), node, i)) continue;
    ValueId& constant = decoded[inputs[i]];
    if (!constant || patch.constant_value(constant) == nullptr)
      constant = patch.constant(encoded_value(patch.graph(), inputs[i])->decoded());
    inputs[i] = constant;
  }
  return patch.emit_all(node.op, inputs);
}

Graph settled(Graph graph, std::vector<Rule> rules) {
  DecodedValues decoded;
  rules.emplace_back([&](Patch& patch) { return settle_reader(patch, decoded); });
  return rewrite(std::move(graph), rules, {.most_rounds = 1});
}

/// For a constant that is rearranged before it is widened, while folding is still off.
ValueIds rearrange_narrow_constant(Patch& patch) {
  if (!rearranges(patch.node()) || !reads_narrow_constant(patch.graph(), patch.node())) return {};
  std::vector<Tensor> inputs;
  for (const ValueId input : patch.node().inputs) inputs.push_back(input ? *patch.constant_value(input) : Tensor());
  return {patch.constant(evaluate(patch.node(), inputs)[0])};
}

Graph with_encoded_weights(Graph graph) {
  const std::vector<Rule> rules{rearrange_narrow_constant, encode_blocks, encode_widening, multiply_by_untransposed,
                                read_before_cast};
  graph = rewrite(std::move(graph), rules, {.fold_constants = false, .most_rounds = 1});
  return settled(std::move(graph), {move_weights_into_bodies});
}

}  // namespace

bool is_worth_keeping_narrow(const Tensor& stored) {
  using enum ElementType;
  const ElementType type = stored.type();
  return (type == f16 || type == bf16 || type == i8 || type == u8) && stored.size() >= kLeastNarrowElements;
}

bool reads_as_weights(const Node& node, size_t input) {
  const Op& op = node.op;
  if (const auto* gather = op.as<ops::Gather>()) return input == 0 && gather->batch_axes == 0;
  if (op.is<ops::Recurrent>()) return input == ops::Recurrent::kWeights || input == ops::Recurrent::kRecurrence;
  return input == 1 && (op.is<ops::MatMul>() || op.is<ops::Conv>() || op.is<ops::ConvTranspose>());
}

bool is_encoded(const Graph& graph, ValueId value) {
  const Node* node = value ? graph.producer(value) : nullptr;
  return node != nullptr && node->op.is<ops::DecodeWeights>();
}

bool is_weight(const Graph& graph, ValueId value) {
  return graph.constant(value) != nullptr || is_encoded(graph, value);
}

std::optional<EncodedTensor> encoded_value(const Graph& graph, ValueId value) {
  if (!is_encoded(graph, value)) return std::nullopt;
  const Node& node = *graph.producer(value);
  return node.op.as<ops::DecodeWeights>()->encoded(graph.facts(node.inputs));
}

ValueId emit_encoded(Graph& graph, const EncodedTensor& weights) {
  ValueIds inputs{graph.add_constant(weights.stored)};
  if (weights.scales) inputs.push_back(graph.add_constant(weights.scales));
  if (weights.zero_points && std::ranges::any_of(weights.zero_points.values<float>(), [](float z) { return z != 0; }))
    inputs.push_back(graph.add_constant(weights.zero_points));
  // Like a folded constant, it covers no node of the source.
  return graph.add_node(ops::DecodeWeights{weights.block, weights.nibbles}, std::move(inputs)).outputs[0];
}

std::optional<EncodedTensor> encoded_result(const Graph& graph, const Node& dequantize) {
  const Inputs in = graph.facts(dequantize.inputs);
  const auto levels = ops::stored_levels(graph, dequantize.inputs[0]);
  if (!levels || in.element(1) == ElementType::f64) return std::nullopt;
  const Ints shape = in.shape(0).sizes();
  if (levels->nibbles ? product(shape) < kLeastNarrowElements : !is_worth_keeping_narrow(levels->stored))
    return std::nullopt;
  const auto& op = *dequantize.op.as<ops::DequantizeLinear>();
  EncodedTensor weights{.stored = levels->stored, .block = shape, .nibbles = levels->nibbles};
  if (in[1].size() > 1) {
    const size_t axis = op.axis.in(shape.size());
    if (op.block_size > 0) std::ranges::fill(weights.block, 1);
    weights.block[axis] = std::clamp<int64_t>(op.block_size, 1, shape[axis]);
  }
  Ints blocks = shape;
  for (size_t axis = 0; axis < blocks.size(); ++axis) blocks[axis] = ceil_div(blocks[axis], weights.block[axis]);
  weights.scales = converted(in[1], ElementType::f32).reshaped(blocks);
  if (in.has(2)) weights.zero_points = converted(in[2], ElementType::f32).reshaped(blocks);
  return are_ordinary_scales(weights.scales) ? std::optional(std::move(weights)) : std::nullopt;
}

Graph with_narrow_weights(Graph graph) {
  return has_narrow_weights(graph) ? with_encoded_weights(std::move(graph)) : std::move(graph);
}

Graph with_settled_weights(Graph graph) {
  const auto needs_it = [&](const Node& node) { return !is_settled(graph, node); };
  return std::ranges::any_of(graph.nodes(), needs_it) ? settled(std::move(graph), {}) : std::move(graph);
}

}  // namespace brink
