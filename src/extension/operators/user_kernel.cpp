#include "extension/operators/user_kernel.h"

#include "base/errors.h"

namespace brink::extension {
namespace {

constexpr int64_t kOpen = -1;
/// The last two divide by most block sizes.
constexpr int64_t kStandIns[] = {kOpen, 96, 6720};
/// An input of unknown rank is shown as the most common one, only to learn the outputs' element types.
constexpr size_t kStandInRank = 4;

Ints sizes_with(const Shape& shape, int64_t stand_in) {
  Ints sizes;
  for (const Dim& dim : shape.dims()) sizes.push_back(dim.known().value_or(stand_in));
  return sizes;
}

Specs input_specs(const Inputs& inputs, int64_t stand_in) {
  Specs specs(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs.has(i)) continue;
    const Shape& shape = inputs.shape(i);
    specs[i] = {inputs.element(i), shape.is_ranked() ? sizes_with(shape, stand_in) : Ints(kStandInRank, stand_in),
                inputs.fact(i).constant};
  }
  return specs;
}

Specs declared_specs(const ops::OptionalTypes& types) {
  Specs specs(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (!types[i]) continue;
    specs[i] = TensorSpec{types[i]->element};
    if (types[i]->shape.is_ranked()) specs[i]->shape = sizes_with(types[i]->shape, kOpen);
  }
  return specs;
}

/// What all the answers say of one output.
TensorType agreed_type(const std::vector<std::vector<TensorSpec>>& answers, size_t output, bool has_sizes) {
  const TensorSpec& first = answers[0][output];
  if (!first.shape) return {first.type};
  Dims dims;
  for (const int64_t size : *first.shape) dims.push_back(has_sizes && size >= 0 ? Dim(size) : Dim::unknown());
  for (const std::vector<TensorSpec>& answer : answers) {
    if (output >= answer.size() || !answer[output].shape || answer[output].shape->size() != dims.size()) {
      return {first.type};
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if ((*answer[output].shape)[axis] != (*first.shape)[axis]) dims[axis] = Dim::unknown();
    }
  }
  return {first.type, dims};
}

}  // namespace

std::vector<TensorType> UserKernel::infer(const Inputs& inputs, const ops::OptionalTypes& declared) const {
  if (!has_inference()) return {declared.size(), TensorType{inputs.element(0), inputs.shape(0)}};

  bool is_static = true;
  for (size_t i = 0; i < inputs.size(); ++i) is_static = is_static && (!inputs.has(i) || inputs.shape(i).is_static());
  std::vector<std::vector<TensorSpec>> answers;
  std::optional<Error> failure;
  for (const int64_t stand_in : std::span(kStandIns).first(is_static ? 1 : std::size(kStandIns))) {
    try {
      answers.push_back(infer_once(input_specs(inputs, stand_in), declared_specs(declared)));
    } catch (const Error& error) {
      failure = error;
    }
  }
  if (answers.empty() && is_static) throw Error(*failure);

  std::vector<TensorType> types;
  if (answers.empty()) {
    // The real sizes may yet suit it. If they do not, the user hears of it then.
    for (const auto& type : declared) types.push_back({type ? type->element : inputs.element(0)});
    return types;
  }
  if (answers[0].size() < declared.size()) {
    throw InvalidModel("{}: it infers {} outputs, but the node has {}", name(), answers[0].size(), declared.size());
  }
  for (size_t output = 0; output < answers[0].size(); ++output) {
    types.push_back(agreed_type(answers, output, is_static || answers.size() > 1));
    if (!inputs.all_ranked()) types.back().shape = Shape::unranked();
  }
  return types;
}

}  // namespace brink::extension
