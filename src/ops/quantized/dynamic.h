#pragma once

#include "ops/core/op.h"

// Dynamic quantisation: activations get their scale and zero point from their own range, each time that they are
// computed.
namespace brink::ops {

/// As ONNX's DynamicQuantizeLinear: f32 gives (u8, scale, zero point).
struct DynamicQuantize {
  static constexpr std::string_view kName = "DynamicQuantizeLinear";
  static constexpr bool kTakesUnranked = true;

  struct Parameters {
    float scale = 1;
    std::uint8_t zero_point = 0;
  };
  /// For a range that includes zero.
  static Parameters parameters(float low, float high);

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const { return {in.shape(0), Shape(), Shape()}; }
  Dim flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * 4; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const DynamicQuantize&) const = default;
};

/// The i32 sums of a MatMul or a Conv of bytes less their zero points, as in MatMulInteger and ConvInteger. The input
/// has one zero point, and the weights may have one, or a list with one for each output channel.
struct IntegerProduct {
  enum Input : std::uint8_t { kInput, kWeights, kInputZero, kWeightZeros };

  Op op;

  std::string_view name() const;
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const { return op.attributes(); }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const IntegerProduct&) const = default;
};

/// An IntegerProduct's sums as f32, times the product of the two scales, plus a bias. The weights' scales are one or a
/// list, and the bias is a list. An input of f32 comes with no scale or zero point, and is first quantised as by
/// DynamicQuantize. No file holds it: only compiling makes one.
struct DynamicProduct {
  static constexpr std::string_view kName = "DynamicProduct";
  enum Input : std::uint8_t { kInput, kWeights, kInputZero, kWeightZeros, kInputScale, kWeightScales, kBias };

  Op op;

  ElementTypes element_types(const Inputs&) const { return {ElementType::f32}; }
  Shapes shapes(const Inputs& in) const { return IntegerProduct{op}.shapes(in); }
  Dim flops(const Inputs& in, const Shapes& out) const { return IntegerProduct{op}.flops(in, out); }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const DynamicProduct&) const = default;
};

}  // namespace brink::ops
