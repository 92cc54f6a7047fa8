#pragma once

#include "ops/core/fact.h"

namespace brink {

/// What an operator is told about its inputs. During evaluation every one of them is a constant.
/// Asking for an input that is missing throws InvalidModel.
class Inputs {
 public:
  /// Null stands for an optional input that was left out.
  using Facts = SmallVector<const Fact*, 6>;

  explicit Inputs(Facts facts) : facts_(std::move(facts)) {}

  size_t size() const { return facts_.size(); }
  bool has(size_t index) const { return index < facts_.size() && facts_[index] != nullptr; }
  const Fact& fact(size_t index) const {
    if (!has(index)) refuse_missing(index);
    return *facts_[index];
  }
  ElementType element(size_t index) const { return fact(index).type.element; }
  const Shape& shape(size_t index) const { return fact(index).type.shape; }
  size_t rank(size_t index) const { return shape(index).rank(); }

  /// Whether its elements are known, if only as symbols.
  bool has_value(size_t index) const { return fact(index).constant || fact(index).symbolic; }
  /// The input's value; null if it is not a constant.
  const Tensor* constant(size_t index) const { return fact(index).constant ? &fact(index).constant : nullptr; }
  /// The input's value, in evaluate().
  const Tensor& operator[](size_t index) const;
  /// The elements of a constant input, as integers.
  std::optional<Ints> integers(size_t index) const;
  /// The elements of an input that holds sizes, which may be symbolic.
  std::optional<Dims> dims(size_t index) const { return fact(index).dims(); }

  bool all_constant() const;
  bool all_ranked() const;

 private:
  [[noreturn]] static void refuse_missing(size_t index);

  Facts facts_;
};

/// Where evaluate() puts its results.
class Outputs {
 public:
  explicit Outputs(std::vector<TensorType> types) : types_(std::move(types)), tensors_(types_.size()) {}

  size_t size() const { return types_.size(); }
  ElementType element(size_t index) const { return types_.at(index).element; }
  /// The inferred shape.
  Ints shape(size_t index) const { return types_.at(index).shape.sizes(); }
  /// The output, which starts as zeros of the inferred type and shape.
  Tensor& operator[](size_t index);
  /// For a result that shares an input's memory, or whose shape depends on the data.
  void set(size_t index, Tensor tensor) { tensors_.at(index) = std::move(tensor); }

 private:
  std::vector<TensorType> types_;
  std::vector<Tensor> tensors_;
};

}  // namespace brink
