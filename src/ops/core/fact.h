#pragma once

#include "brink/tensor.h"
#include "ops/core/shape.h"

namespace brink {

/// real = scale * (stored - zero_point), with one pair for the tensor or one for each index along `axis`.
struct Quantization {
  std::vector<float> scales;
  Ints zero_points;
  size_t axis = 0;
};

struct TensorType {
  ElementType element = ElementType::f32;
  Shape shape = Shape::unranked();
  std::shared_ptr<const Quantization> quantization = {};
};

/// "f32[1,64,T/4]".
std::string to_string(const TensorType& type);
TensorType type_of(const Tensor& tensor);

/// All that is known about a tensor before the model runs.
struct Fact {
  TensorType type;
  /// Its value, if it never varies.
  Tensor constant = {};
  /// The elements of a short integer tensor that is computed from sizes, some of them symbolic.
  std::optional<Dims> symbolic = {};

  static Fact of(Tensor constant);

  /// The elements of an integer tensor, from `constant` or `symbolic`. Nothing if neither is known, or if they are too
  /// many to be sizes.
  std::optional<Dims> dims() const;
};

/// The most elements that a tensor of sizes is taken to have.
inline constexpr int64_t kMostSymbolicElements = 64;

}  // namespace brink
