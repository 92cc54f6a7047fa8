#include "execute/cpu/coverage.h"

#include <algorithm>
#include <limits>

#include "base/numbers.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

namespace brink::cpu {
namespace {

using kernels::Activation;
using kernels::Arithmetic;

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

}  // namespace

bool has_float_work(FactTable facts, const Node& node) {
  const auto is_empty = [&](ValueId value) { return facts.is_empty(value); };
  return !node.inputs.empty() && node.inputs[0] && facts.element(node.inputs[0]) == ElementType::f32 &&
         !is_empty(node.inputs[0]) && std::none_of(node.outputs.begin(), node.outputs.end(), is_empty);
}

bool is_tuned_product(FactTable facts, const Node& node) {
  if (!node.op.is<ops::MatMul>() && !node.op.is<ops::Conv>() && !node.op.is<ops::ConvTranspose>()) return false;
  const Shape& weights = facts.shape(node.inputs[1]);
  // The input may be empty: a picture without pixels is all padding, and a sum of no terms is its bias.
  return facts.element(node.inputs[0]) == ElementType::f32 && weights.is_ranked() && weights.rank() >= 2 &&
         (node.op.is<ops::MatMul>() || !facts.is_empty(node.inputs[1])) && !facts.is_empty(node.outputs[0]);
}

bool is_tuned_arithmetic(FactTable facts, const Node& node) {
  return arithmetic_of(node.op) && has_float_work(facts, node);
}

std::optional<Arithmetic> arithmetic_of(const Op& op) {
  using Function = ops::Binary::Function;
  const auto* binary = op.as<ops::Binary>();
  if (binary == nullptr) return std::nullopt;
  switch (binary->function) {
    case Function::add:
      return Arithmetic::add;
    case Function::sub:
      return Arithmetic::sub;
    case Function::mul:
      return Arithmetic::mul;
    case Function::div:
      return Arithmetic::div;
    case Function::min:
      return Arithmetic::min;
    case Function::max:
      return Arithmetic::max;
    case Function::prelu:
      return Arithmetic::prelu;
    default:
      return std::nullopt;
  }
}

std::optional<Activation> activation_of(FactTable facts, const Node& node) {
  if (node.inputs.empty() || !node.inputs[0] || facts.element(node.inputs[0]) != ElementType::f32) return std::nullopt;
  if (const auto* unary = node.op.as<ops::Unary>()) return vector_form(*unary);
  const auto* binary = node.op.as<ops::Binary>();
  const Tensor* constant = binary != nullptr ? facts.constant(node.inputs[1]) : nullptr;
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  if (constant->rank() > 0 && facts.shape(node.inputs[0]) != facts.shape(node.outputs[0])) return std::nullopt;
  const auto value = static_cast<float>(real_at(*constant, 0));
  if (binary->function == ops::Binary::Function::prelu) return Activation{Activation::Kind::leaky_relu, value};
  if (binary->function == ops::Binary::Function::pow && value == 0.5F) return Activation{Activation::Kind::half_power};
  return std::nullopt;
}

Activation activation_of(FactTable facts, const Step& step) {
  return step.has_activation ? activation_of(facts, *step.activation()).value() : Activation();
}

}  // namespace brink::cpu
