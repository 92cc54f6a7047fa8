#include "transform/integer/dynamic.h"

#include <utility>

#include "graph/operators/build.h"
#include "graph/operators/integer_products.h"
#include "ops/elementwise/cast.h"
#include "ops/layers/conv.h"
#include "ops/quantized/dynamic.h"
#include "transform/integer/bodies.h"
#include "transform/integer/fusion.h"

namespace brink {
namespace {

using ops::DynamicProduct;

bool is_dynamic(const Op& op) { return op.is<ops::DynamicQuantize>() || op.is<ops::IntegerProduct>(); }

ValueIds expand_quantization(Patch& patch) {
  return patch.node().op.is<ops::DynamicQuantize>() ? ops::spell_out_quantization(patch, patch.input(0)) : ValueIds{};
}

ValueIds expand_product(Patch& patch) {
  const auto* product = patch.node().op.as<ops::IntegerProduct>();
  return product != nullptr ? ValueIds{ops::spell_out_product(patch, product->op, patch.node().inputs)} : ValueIds{};
}

bool has_packable_weights(const Patch& patch, const Match<ops::IntegerProduct>& sums) {
  const Tensor* weights = patch.constant_value(sums.input(DynamicProduct::kWeights));
  const ValueId zero_points = sums.input(DynamicProduct::kWeightZeros);
  if (weights == nullptr || weights->size() == 0 || weights->size() > INT32_MAX) return false;
  if (zero_points && patch.constant_value(zero_points) == nullptr) return false;
  const auto* conv = sums.op->op.as<ops::Conv>();
  // Without a rank, nothing has been checked yet.
  if (conv != nullptr ? conv->groups != 1 || weights->rank() != conv->window.rank() + 2 : weights->rank() != 2)
    return false;
  const int64_t count = zero_points ? patch.constant_value(zero_points)->size() : 1;
  return count == 1 || count == weights->shape()[conv != nullptr ? 0 : 1];
}

/// Where the output channels of a product lie.
class OutputChannels {
 public:
  OutputChannels(const Patch& patch, const Node& product, const Op& inner) : patch_(&patch) {
    const Ints weights = patch.shape(product.inputs[DynamicProduct::kWeights]).sizes();
    const Shape& result = patch.shape(product.outputs[0]);
    const bool is_conv = inner.is<ops::Conv>();
    count_ = weights[is_conv ? 0 : 1];
    later_axes_ = is_conv ? weights.size() - 2 : 0;
    least_rank_ = result.is_ranked() ? result.rank() : is_conv ? weights.size() : 1;
  }

  /// Whether the value is one number that leaves the result's shape as it is.
  bool takes_single(ValueId value) const { return fits(value) && patch_->shape(value).element_count() == 1; }
  /// The value as a list, if it is a constant with a number for each channel.
  Tensor list_of(ValueId value) const {
    const Tensor* constant = patch_->constant_value(value);
    if (constant == nullptr || !fits(value) || constant->size() != count_) return {};
    const size_t rank = constant->rank();
    const bool is_along = count_ == 1 || (rank > later_axes_ && constant->shape()[rank - 1 - later_axes_] == count_);
    return is_along ? constant->reshaped({count_}) : Tensor();
  }

 private:
  bool fits(ValueId value) const { return patch_->shape(value).is_static() && patch_->rank(value) <= least_rank_; }

  const Patch* patch_;
  int64_t count_ = 0;
  size_t later_axes_ = 0;
  size_t least_rank_ = 0;
};

bool is_arithmetic(const Node* node, ops::Binary::Function function) {
  return node != nullptr && node->op == ops::Binary{function};
}

struct ScaleFactors {
  ValueId of_input;
  Tensor of_weights;
  /// The node that multiplies them, if any.
  const Node* node = nullptr;
};

std::optional<ScaleFactors> scale_factors(const Patch& patch, ValueId scales, const OutputChannels& channels) {
  const Node* node = patch.graph().producer(scales);
  for (size_t side = 0; side < 2 && is_arithmetic(node, ops::Binary::Function::mul); ++side) {
    const ValueId other = node->inputs[1 - side];
    if (!channels.takes_single(node->inputs[side]) || patch.constant_value(other) == nullptr) continue;
    const Tensor own =
        channels.takes_single(other) ? patch.constant_value(other)->reshaped({1}) : channels.list_of(other);
    if (own) return ScaleFactors{node->inputs[side], own, node};
  }
  if (channels.takes_single(scales)) return ScaleFactors{scales, Tensor::of({1}, std::vector{1.0F})};
  return std::nullopt;
}

/// Cast(sums) * (the input's scale * the weights' scales).
ValueIds fuse_scales(Patch& patch) {
  if (!is_arithmetic(&patch.node(), ops::Binary::Function::mul) || patch.element(patch.output()) != ElementType::f32)
    return {};
  for (const size_t side : {0, 1}) {
    const auto cast = patch.sole_producer<ops::Cast>(patch.input(side));
    const auto sums = patch.sole_producer<ops::IntegerProduct>(cast ? cast.input(0) : ValueId{});
    if (!sums || !has_packable_weights(patch, sums)) continue;
    const auto scales = scale_factors(patch, patch.input(1 - side), {patch, *sums.node, sums.op->op});
    if (!scales) continue;
    if (scales->node != nullptr && patch.uses(patch.input(1 - side)) == 1) patch.absorb(*scales->node);
    patch.absorb(*cast.node);
    patch.absorb(*sums.node);
    ValueIds inputs = sums.node->inputs;
    inputs.resize(DynamicProduct::kInputScale);
    inputs.insert(inputs.end(), {scales->of_input, patch.constant(scales->of_weights)});
    return {patch.emit(DynamicProduct{sums.op->op}, std::move(inputs))};
  }
  return {};
}

ValueIds fuse_bias(Patch& patch) {
  for (size_t side = 0; side < 2 && is_arithmetic(&patch.node(), ops::Binary::Function::add); ++side) {
    const auto product = patch.sole_producer<DynamicProduct>(patch.input(side));
    if (!product || product.input(DynamicProduct::kBias)) continue;
    const Tensor bias = OutputChannels(patch, *product.node, product.op->op).list_of(patch.input(1 - side));
    if (!bias) continue;
    patch.absorb(*product.node);
    ValueIds inputs = product.node->inputs;
    inputs.push_back(patch.constant(bias));
    return {patch.emit(*product.op, std::move(inputs))};
  }
  return {};
}

ValueIds fuse_quantization(Patch& patch) {
  if (!patch.node().op.is<DynamicProduct>()) return {};
  const auto quantization = patch.producer<ops::DynamicQuantize>(patch.input(DynamicProduct::kInput));
  if (!quantization) return {};
  ValueIds inputs = patch.node().inputs;
  auto given = quantization.node->outputs.begin();
  for (const size_t index : {DynamicProduct::kInput, DynamicProduct::kInputScale, DynamicProduct::kInputZero}) {
    if (std::exchange(inputs[index], {}) != *given || patch.uses(*given++) != 1) return {};
  }
  inputs[DynamicProduct::kInput] = quantization.input(0);
  patch.set_origins(integer::joined(patch.origins(), quantization.node->origins));
  return {patch.emit(patch.node().op, std::move(inputs))};
}

}  // namespace

bool has_dynamic_quantization(const Graph& graph) { return integer::contains(graph, is_dynamic); }

Graph expand_dynamic(Graph graph) {
  if (!has_dynamic_quantization(graph)) return graph;
  const Rule rules[] = {expand_quantization, expand_product,
                        [](Patch& patch) { return integer::map_bodies(patch, expand_dynamic); }};
  // Folding would widen narrow weights.
  return rewrite(std::move(graph), rules, {.fold_constants = false, .most_rounds = 1});
}

Graph fuse_dynamic(Graph graph) {
  if (!has_dynamic_quantization(graph)) return graph;
  const Rule products[] = {fuse_scales, fuse_bias};
  const Rule rest[] = {fuse_quantization, expand_product,
                       [](Patch& patch) { return integer::map_bodies(patch, fuse_dynamic); }};
  graph = rewrite(std::move(graph), products, {.most_rounds = 1});
  return rewrite(std::move(graph), rest, {.most_rounds = 1});
}

}  // namespace brink
