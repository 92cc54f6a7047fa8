#include "devices/cpu/fusion.h"

#include <algorithm>
#include <limits>

#include "base/numbers.h"
#include "devices/cpu/lower.h"
#include "ops/binary.h"
#include "ops/matmul.h"
#include "ops/unary.h"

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
      : graph_(&graph), uses_(count_uses(graph)), readers_(graph.value_count()), taken_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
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
      if (bias && is_column_constant(bias, group.result)) {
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
    return group;
  }

 private:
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
  if (binary->function == ops::Binary::Function::pow && value == 0.5F) return Activation{Activation::Kind::sqrt};
  return std::nullopt;
}

std::vector<Fused> fuse(const Graph& graph) {
  // A group runs where its last node stood, since by then its residual is there.
  std::vector<Fused> slots(graph.nodes().size());
  Fuser fuser(graph);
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
