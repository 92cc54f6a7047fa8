#include "execute/cpu/integer/coverage.h"

#include "execute/cpu/bind.h"
#include "execute/cpu/integer/scales.h"
#include "execute/cpu/resize_pass.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/quantized.h"
#include "ops/reduction/reduce.h"

namespace brink::cpu {
namespace {

/// A node that is an ops::Quantized.
struct Wrapped {
  FactTable facts;
  const Node& node;
  const ops::Quantized& op;

  ElementType type(size_t input) const { return facts.element(node.inputs[input]); }
  const Shape& shape(size_t input) const { return facts.shape(node.inputs[input]); }
  bool has_levels(size_t input) const { return op.input(input) != nullptr && kernels::is_levels(type(input)); }
  bool is_empty(size_t input) const { return facts.is_empty(node.inputs[input]); }
  bool is_activation(size_t input) const { return has_levels(input) && op.input(input)->scales.size() == 1; }
  bool can_sum(int64_t terms) const { return terms <= INT32_MAX / widest_difference(type(0)); }
};

bool is_column_bias(const Shape& bias, const Dim& columns) {
  return bias.is_ranked() &&
         (bias.element_count() == 1 || (bias.element_count() == columns && bias.dims().back() == columns));
}

bool has_product_kernel(const Wrapped& w) {
  if (!w.has_levels(1) || w.is_empty(1) || !w.shape(1).is_ranked() || w.shape(1).rank() < 2) return false;
  const Dims& weights = w.shape(1).dims();
  const auto* matmul = w.op.op.as<ops::MatMul>();
  const auto* transposed = w.op.op.as<ops::ConvTranspose>();
  // With one input in each group, a transposed convolution's first axis may count its outputs too.
  const bool first_axis_is_outputs =
      transposed == nullptr || (weights[0] == transposed->groups && weights[1] == 1 && w.op.input(1)->axis == 0);
  const size_t column_axis = matmul != nullptr       ? weights.size() - (matmul->transpose_b ? 2 : 1)
                             : first_axis_is_outputs ? 0
                                                     : 1;
  if (w.op.input(1)->scales.size() > 1 && w.op.input(1)->axis != column_axis) return false;

  const bool has_bias = w.node.inputs.size() > 2 && w.node.inputs[2];
  if (has_bias && matmul != nullptr && !is_column_bias(w.shape(2), weights[column_axis])) {
    return false;
  }
  if (w.op.to != ElementType::i32) return true;
  const auto is_plain = [](const Quantization& quantization) {
    return std::all_of(quantization.scales.begin(), quantization.scales.end(), [](float scale) { return scale == 1; });
  };
  return !has_bias && kernels::is_byte(w.type(0)) && kernels::is_byte(w.type(1)) && is_plain(*w.op.input(0)) &&
         is_plain(*w.op.input(1)) && is_plain(*w.op.output) && w.op.output->zero_points[0] == 0 &&
         w.op.range() == std::pair<double, double>(INT32_MIN, INT32_MAX);
}

bool is_product(const Op& op) { return op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || op.is<ops::MatMul>(); }

}  // namespace

bool resizes_picture(FactTable facts, const Node& node, const Op& resize) {
  const Shape& input = facts.shape(node.inputs[0]);
  const Shape& output = facts.shape(node.outputs[0]);
  if (!resize.is<ops::Resize>() || !input.is_ranked() || (input.rank() != 3 && input.rank() != 4)) return false;
  if (!input.is_static() || !output.is_static()) {
    return !provably_different(input[0], output[0]) && !provably_different(input[1], output[1]) &&
           resize.as<ops::Resize>()->coordinates != ops::Resize::Coordinates::tf_crop_and_resize;
  }
  const Ints shape = input.sizes();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto pass = ResizePass::along(*resize.as<ops::Resize>(), facts.inputs(node), axis);
    if (!pass || (axis < 2 && pass->repeats(shape[axis]) != 1)) return false;
  }
  return true;
}

bool has_integer_kernel(FactTable facts, const Node& node) {
  const auto* op = node.op.as<ops::Quantized>();
  if (op == nullptr || op->arithmetic != ops::Quantized::Arithmetic::real) return false;
  const Wrapped w{facts, node, *op};
  const bool can_write = kernels::is_levels(op->to) || op->to == ElementType::f32;
  if (!w.is_activation(0)) return false;
  if (is_product(op->op))
    return (can_write || op->to == ElementType::i32) && !facts.is_empty(node.outputs[0]) && has_product_kernel(w);
  if (!can_write || w.is_empty(0)) return false;

  if (const auto arithmetic = arithmetic_of(op->op))
    return arithmetic != kernels::Arithmetic::div && w.is_activation(1);
  if (const auto* pool = op->op.as<ops::AveragePool>()) {
    return pool->window.rank() <= 2 && w.can_sum(product(pool->window.kernel));
  }
  if (const auto* reduce = op->op.as<ops::Reduce>()) {
    using enum ops::Reduce::Function;
    if ((reduce->function != sum && reduce->function != mean) || !w.shape(0).is_ranked()) return false;
    const auto reduced = ops::Reduce::reduced_axes(facts.inputs(node));
    int64_t terms = 1;
    for (size_t axis = 0; reduced && axis < reduced->size(); ++axis) {
      if ((*reduced)[axis]) terms = checked_multiply(terms, w.shape(0)[axis].known().value_or(1));
    }
    return reduced && w.can_sum(terms);
  }
  return op->op.is<ops::Identity>() || resizes_picture(facts, node, op->op);
}

bool is_integer_product(FactTable facts, const Node& node) {
  return is_product(ops::unwrapped(node.op)) && has_integer_kernel(facts, node);
}

}  // namespace brink::cpu
