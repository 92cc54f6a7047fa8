#pragma once

#include "ops/core/op.h"

namespace brink::ops {

// (x, scale, zero point?), as in ONNX: scalars, one for each index along `axis`, or one for each block along it.

struct QuantizeLinear {
  static constexpr std::string_view kName = "QuantizeLinear";
  Axis axis = 1;
  int64_t block_size = 0;
  /// The output's type. A zero point has the same.
  ElementType to = ElementType::u8;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  size_t permutable_inputs(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const QuantizeLinear&) const = default;
};

/// The output has the scale's type.
struct DequantizeLinear {
  static constexpr std::string_view kName = "DequantizeLinear";
  Axis axis = 1;
  int64_t block_size = 0;
  /// Keeps a quantised model's integer weights as they are stored. Off where they are only a form of compression.
  bool keeps_integers = true;

  bool is_foldable() const { return !keeps_integers; }
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  size_t permutable_inputs(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const DequantizeLinear&) const = default;
};

}  // namespace brink::ops
