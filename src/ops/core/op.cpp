#include "ops/core/op.h"

#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"

namespace brink {
namespace {

// Inference evaluates tensors up to this size: enough for any shape, pads or scales, and too little to cost time.
constexpr int64_t kMostInferredElements = 1024;

bool is_small(const Shape& shape) {
  return shape.is_static() && shape.element_count().value() <= kMostInferredElements;
}

void check_shape(const Shape& shape) {
  if (!shape.is_ranked()) return;
  if (shape.rank() > limits::kRank) throw Unsupported("rank {} is past the limit of {}", shape.rank(), limits::kRank);
  bool is_static = true;
  for (const Dim& dim : shape.dims()) {
    if (dim.known().value_or(0) < 0) throw InvalidModel("the result would have the shape {}", shape);
    is_static = is_static && dim.is_known();
  }
  if (is_static && shape.element_count().value() > limits::kTensorBytes) {
    throw Unsupported("a tensor of shape {} is past the limit of {} GiB", shape, limits::kTensorBytes >> 30);
  }
}

}  // namespace

ElementTypes Op::Interface::element_types(const Inputs& inputs) const { return {inputs.element(0)}; }
std::optional<Dims> Op::Interface::symbolic_value(const Inputs&) const { return std::nullopt; }
std::optional<size_t> Op::Interface::carried_axis(const Inputs&, size_t, size_t) const { return std::nullopt; }
Dim Op::Interface::flops(const Inputs&, const Shapes&) const { return 0; }

Shapes Op::shapes(const Inputs& inputs) const {
  Shapes shapes = self_->shapes(inputs);
  for (const Shape& shape : shapes) check_shape(shape);
  return shapes;
}

Op Op::with_permuted_axes(AxisPermutation& permutation) const {
  auto changed = self_->with_permuted_axes(permutation);
  return changed ? Op(std::move(changed)) : *this;
}

Op Op::with_bodies(const Bodies& bodies) const {
  auto changed = self_->with_bodies(bodies);
  return changed ? Op(std::move(changed)) : *this;
}

std::vector<TensorType> Op::output_types(const Inputs& inputs) const {
  std::vector<TensorType> types;
  for (const ElementType element : self_->element_types(inputs)) types.push_back({element});
  if (!inputs.all_ranked() && !self_->takes_unranked) return types;

  Shapes shapes = this->shapes(inputs);
  if (shapes.size() != types.size()) {
    throw InternalError("{} inferred {} types but {} shapes", name(), types.size(), shapes.size());
  }
  for (size_t i = 0; i < types.size(); ++i) types[i].shape = std::move(shapes[i]);
  return types;
}

std::vector<Fact> Op::infer(const Inputs& inputs) const {
  std::vector<TensorType> types = output_types(inputs);
  std::vector<Fact> facts;
  const bool small = std::all_of(types.begin(), types.end(), [](const TensorType& t) { return is_small(t.shape); });
  if (small && is_foldable() && inputs.all_constant()) {
    for (Tensor& tensor : evaluate(inputs, std::move(types))) facts.push_back(Fact::of(std::move(tensor)));
    return facts;
  }
  for (TensorType& type : types) facts.push_back({std::move(type)});
  if (!small || facts.size() != 1 || is_float(facts[0].type.element)) return facts;
  if (!inputs.all_ranked() && !self_->takes_unranked) return facts;

  Fact& fact = facts[0];
  auto dims = self_->symbolic_value(inputs);
  if (!dims || std::ssize(*dims) > kMostSymbolicElements || fact.type.shape.element_count() != std::ssize(*dims)) {
    return facts;
  }
  if (const auto values = known_values(*dims)) {
    fact.constant = from_integers(fact.type.element, fact.type.shape.sizes(), *values);
  } else {
    fact.symbolic = std::move(dims);
  }
  return facts;
}

std::vector<Tensor> Op::evaluate(std::span<const Tensor> inputs) const {
  std::vector<Fact> facts;
  Inputs::Facts present;
  facts.reserve(inputs.size());
  for (const Tensor& tensor : inputs) present.push_back(tensor ? &facts.emplace_back(Fact::of(tensor)) : nullptr);
  const Inputs known(std::move(present));
  return evaluate(known, output_types(known));
}

std::vector<Tensor> Op::evaluate(const Inputs& inputs, std::vector<TensorType> types) const {
  // With nothing to compute, no operator has to cope with empty loops.
  const bool empty = !types.empty() && std::all_of(types.begin(), types.end(), [](const TensorType& type) {
    return type.shape.is_static() && type.shape.element_count() == 0;
  });
  Outputs outputs(std::move(types));
  if (!empty) self_->evaluate(inputs, outputs);
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < outputs.size(); ++i) tensors.push_back(std::move(outputs[i]));
  return tensors;
}

}  // namespace brink
