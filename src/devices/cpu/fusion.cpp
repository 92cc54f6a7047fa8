#include "devices/cpu/fusion.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "devices/cpu/lower.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "transform/simplify/bias.h"

namespace brink::cpu {
namespace {

using kernels::Activation;

std::optional<Activation> vector_form(const ops::Unary& unary) {
  using Function = ops::Unary::Function;
  using Kind = Activation::Kind;
  const auto as = [&](Kind kind) { return Activation{kind, unary.alpha, unary.beta}; };
  switch (unary.function) {
    case Function::relu:
      return Activation{Kind::clamp, 0, std::numeric_limits<float>::infinity()};
    case Function::elu:
      return Activation{Kind::elu, unary.alpha, 1};
    case Function::selu:
      return as(Kind::elu);
    case Function::clip:
      return as(Kind::clamp);
    case Function::leaky_relu:
      return as(Kind::leaky_relu);
    case Function::hard_swish:
      return as(Kind::hard_swish);
    case Function::hard_sigmoid:
      return as(Kind::hard_sigmoid);
    case Function::sigmoid:
      return as(Kind::sigmoid);
    case Function::swish:
      return as(Kind::swish);
    case Function::tanh:
      return as(Kind::tanh);
    case Function::gelu:
      return as(Kind::gelu);
    case Function::gelu_tanh:
      return as(Kind::gelu_tanh);
    case Function::mish:
      return as(Kind::mish);
    case Function::erf:
      return as(Kind::erf);
    case Function::sin:
      return as(Kind::sin);
    case Function::cos:
      return as(Kind::cos);
    case Function::log:
      return as(Kind::log);
    case Function::exp:
      return as(Kind::exp);
    case Function::abs:
      return as(Kind::abs);
    case Function::neg:
      return as(Kind::neg);
    case Function::sqrt:
      return as(Kind::sqrt);
    case Function::reciprocal:
      return as(Kind::reciprocal);
    default:
      return std::nullopt;
  }
}

/// Grows groups along values that have one reader.
class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(&graph),
        uses_(count_uses(graph)),
        readers_(graph.value_count()),
        taken_(graph.value_count()),
        averaged_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      if (is_picture_mean(graph, node)) averaged_[node.inputs[0].index] = true;
      for (const ValueId input : node.inputs) {
        if (input) readers_[input.index] = &node;
      }
    }
  }

  bool is_taken(const Node& node) const { return taken_[node.outputs[0].index]; }

  /// `sums` allows a bias and a residual, besides the activation.
  Fused group_from(const Node& node, bool sums) {
    Fused group{.node = &node};
    take(group, node);
    if (sums && node.op.is<ops::MatMul>()) {
      const ValueId bias = addend(group);
      if (bias && is_column_constant(bias, group.result) && can_be_bias(to_reals(*graph_->constant(bias)))) {
        group.bias = bias;
        take(group, *next(group));
      }
    }
    if (const ValueId residual = sums ? addend(group) : ValueId{};
        residual && graph_->shape(residual) == graph_->shape(group.result)) {
      group.residual = residual;
      take(group, *next(group));
    }
    if (const Node* reader = next(group); reader != nullptr && reader->inputs[0] == group.result) {
      const auto activation = activation_of(*graph_, *reader);
      if (activation && (activation->is_cheap() || !sums || columns_of(node) >= 8)) {
        group.activation = *activation;
        take(group, *reader);
      }
    }
    if (sums && node.op.is<ops::Conv>()) take_input_scale(group);
    group.is_averaged = averaged_[group.result.index];
    return group;
  }

  std::optional<Fused> attention_from(const Node& node) {
    if (!is_product_of_activations(node)) return std::nullopt;
    const ValueId scores = node.outputs[0];
    Fused group{.node = &node, .attention = Attention{}, .result = scores, .nodes = {&node}};
    const auto extend = [&] { group.result = group.nodes.emplace_back(next(group))->outputs[0]; };
    if (const auto scale = factor(group)) {
      group.attention->scale = *scale;
      extend();
    }
    group.attention->mask = addend(group);
    if (group.attention->mask) extend();
    const size_t rank = graph_->shape(scores).rank();
    const auto* softmax = next(group) != nullptr ? next(group)->op.as<ops::Softmax>() : nullptr;
    if (softmax == nullptr || softmax->log || softmax->axis.in(rank) != rank - 1) return std::nullopt;
    extend();
    const Node* last = next(group);
    if (last == nullptr || last->inputs[0] != group.result || !is_product_of_activations(*last)) return std::nullopt;
    Ints shape = graph_->shape(last->outputs[0]).sizes();
    shape.back() = graph_->shape(scores).sizes().back();
    if (shape != graph_->shape(scores).sizes()) return std::nullopt;
    // Heads that share their keys or values are quicker as the rows of one product.
    for (const Node* member : {&node, last}) {
      if (matrix_count(member->inputs[1]) != matrix_count(scores)) return std::nullopt;
    }
    extend();
    for (const Node* member : group.nodes) taken_[member->outputs[0].index] = true;
    return group;
  }

 private:
  int64_t matrix_count(ValueId value) const {
    const Ints shape = graph_->shape(value).sizes();
    return product(std::span(shape).first(shape.size() - 2));
  }

  bool is_product_of_activations(const Node& node) const {
    return node.op.is<ops::MatMul>() && is_tuned_product(*graph_, node) && !is_taken(node) &&
           graph_->shape(node.inputs[0]).rank() >= 2 && graph_->constant(node.inputs[1]) == nullptr;
  }

  /// What the next node multiplies the result by, if that is one constant.
  std::optional<float> factor(const Fused& group) const {
    const Node* reader = next(group);
    if (reader == nullptr || graph_->shape(reader->outputs[0]) != graph_->shape(group.result)) return std::nullopt;
    const bool divides = reader->op == ops::Binary{ops::Binary::Function::div} && reader->inputs[0] == group.result;
    if (!divides && reader->op != ops::Binary{ops::Binary::Function::mul}) return std::nullopt;
    const Tensor* constant = graph_->constant(reader->inputs[reader->inputs[0] == group.result ? 1 : 0]);
    if (constant == nullptr || constant->size() != 1) return std::nullopt;
    const auto value = static_cast<float>(divides ? 1 / real_at(*constant, 0) : real_at(*constant, 0));
    return std::isnormal(value) ? std::optional(value) : std::nullopt;
  }

  /// Squeeze-and-excite scales a picture's channels before a pointwise convolution, whose weights are far fewer.
  void take_input_scale(Fused& group) {
    const Node* scaling = graph_->producer(group.input(0));
    if (scaling == nullptr || scaling->op != ops::Binary{ops::Binary::Function::mul} || is_taken(*scaling)) return;
    const Ints picture = graph_->shape(group.input(0)).sizes();
    const Ints weights = graph_->shape(group.input(1)).sizes();
    if (uses_[group.input(0).index] != 1 || picture.size() != 4 || picture[0] != 1 || picture[1] == 1 ||
        weights != Ints{weights[0], picture[1], 1, 1} || picture[2] * picture[3] < 2 * weights[0]) {
      return;
    }
    for (const size_t side : {0, 1}) {
      if (graph_->shape(scaling->inputs[side]).sizes() != Ints{1, picture[1], 1, 1}) continue;
      if (graph_->shape(scaling->inputs[1 - side]).sizes() != picture) continue;
      group.input_scale = scaling->inputs[side];
      group.unscaled_input = scaling->inputs[1 - side];
      taken_[group.input(0).index] = true;
    }
  }

  void take(Fused& group, const Node& node) {
    group.nodes.push_back(&node);
    group.result = node.outputs[0];
    taken_[group.result.index] = true;
  }

  const Node* next(const Fused& group) const {
    const Node* reader = uses_[group.result.index] == 1 ? readers_[group.result.index] : nullptr;
    return reader != nullptr && !reader->outputs.empty() && !is_taken(*reader) ? reader : nullptr;
  }

  /// What the next node adds to the result without changing its shape.
  ValueId addend(const Fused& group) const {
    const Node* reader = next(group);
    if (reader == nullptr || reader->op != ops::Binary{ops::Binary::Function::add}) return {};
    if (graph_->shape(reader->outputs[0]) != graph_->shape(group.result)) return {};
    return reader->inputs[reader->inputs[0] == group.result ? 1 : 0];
  }

  /// A slow activation of a few columns would leave most lanes idle, and is better as a step of its own.
  int64_t columns_of(const Node& product) const {
    const Ints shape = graph_->shape(product.outputs[0]).sizes();
    return product.op.is<ops::MatMul>() ? shape.back() : shape[1];
  }

  bool is_column_constant(ValueId value, ValueId result) const {
    const Tensor* constant = graph_->constant(value);
    return constant != nullptr && constant->rank() > 0 && constant->size() == constant->shape().back() &&
           graph_->shape(result).dims().back() == constant->size();
  }

  const Graph* graph_;
  std::vector<std::int32_t> uses_;
  std::vector<const Node*> readers_;
  std::vector<bool> taken_;
  std::vector<bool> averaged_;
};

}  // namespace

std::optional<Activation> activation_of(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || !node.inputs[0] || graph.element(node.inputs[0]) != ElementType::f32) return std::nullopt;
  if (const auto* unary = node.op.as<ops::Unary>()) return vector_form(*unary);

  const auto* binary = node.op.as<ops::Binary>();
  const Tensor* constant = binary != nullptr ? graph.constant(node.inputs[1]) : nullptr;
  if (constant == nullptr || constant->size() != 1 || graph.shape(node.inputs[0]) != graph.shape(node.outputs[0]))
    return std::nullopt;
  const auto value = static_cast<float>(real_at(*constant, 0));
  if (binary->function == ops::Binary::Function::prelu) return Activation{Activation::Kind::leaky_relu, value};
  if (binary->function == ops::Binary::Function::pow && value == 0.5F) return Activation{Activation::Kind::half_power};
  return std::nullopt;
}

bool is_picture_mean(const Graph& graph, const Node& node) {
  const auto* reduce = node.op.as<ops::Reduce>();
  return reduce != nullptr && reduce->function == ops::Reduce::Function::mean && has_float_work(graph, node) &&
         ops::Reduce::reduced_axes(graph.facts(node.inputs)) == std::vector{false, false, true, true};
}

std::vector<Fused> fuse(const Graph& graph) {
  // A group runs where its last node stood, since by then its residual is there.
  std::vector<Fused> slots(graph.nodes().size());
  Fuser fuser(graph);
  for (const Node& node : graph.nodes()) {
    if (auto group = fuser.attention_from(node)) slots[*graph.value(group->result).producer] = *group;
  }
  for (const bool sums : {true, false}) {
    // Of two convolutions that are added, the later takes the sum: its result is the one that is still in registers.
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (!(sums ? is_tuned_product(graph, *node) : is_tuned_arithmetic(graph, *node)) || fuser.is_taken(*node))
        continue;
      Fused group = fuser.group_from(*node, sums);
      const size_t last = *graph.value(group.result).producer;
      slots[last] = std::move(group);
    }
  }
  for (size_t index = 0; index < slots.size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (!node.outputs.empty() && !fuser.is_taken(node))
      slots[index] = {.node = &node, .result = node.outputs[0], .nodes = {&node}};
  }
  std::erase_if(slots, [](const Fused& group) { return group.node == nullptr; });
  return slots;
}

}  // namespace brink::cpu
