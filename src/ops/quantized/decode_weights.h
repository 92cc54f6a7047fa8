#pragma once

#include "base/encoded_tensor.h"
#include "ops/core/op.h"

namespace brink::ops {

/// (stored, scales?, zero points?) are the parts of an EncodedTensor, and the result is its f32 values. It is never
/// folded, so that a device can keep the weights narrow. No file holds it: only compiling makes one.
struct DecodeWeights {
  static constexpr std::string_view kName = "DecodeWeights";
  Ints block = {};
  std::optional<Nibbles> nibbles = {};

  /// For constant inputs.
  EncodedTensor encoded(const Inputs& in) const {
    return {in[0], in.has(1) ? in[1] : Tensor(), in.has(2) ? in[2] : Tensor(), block, nibbles};
  }

  bool is_foldable() const { return false; }
  ElementTypes element_types(const Inputs&) const { return {ElementType::f32}; }
  Shapes shapes(const Inputs& in) const { return {nibbles ? Shape(nibbles->shape) : in.shape(0)}; }
  void evaluate(const Inputs& in, Outputs& out) const { out.set(0, encoded(in).decoded()); }
  bool operator==(const DecodeWeights&) const = default;
};

}  // namespace brink::ops
