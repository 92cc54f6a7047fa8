#pragma once

#include "base/nibbles.h"
#include "ops/core/op.h"

namespace brink::ops {

/// (bytes), a constant, holds integers of 4 bits, and the result has a byte for each. Only a DequantizeLinear in blocks
/// reads it. It is never folded, so that the CPU and the writers can keep the weights small.
struct UnpackNibbles {
  static constexpr std::string_view kName = "UnpackNibbles";
  Nibbles nibbles;

  bool is_foldable() const { return false; }
  ElementTypes element_types(const Inputs&) const { return {nibbles.type()}; }
  Shapes shapes(const Inputs&) const { return {Shape(nibbles.shape)}; }
  void evaluate(const Inputs& in, Outputs& out) const { out.set(0, nibbles.unpacked(in[0])); }
  bool operator==(const UnpackNibbles&) const = default;
};

}  // namespace brink::ops
