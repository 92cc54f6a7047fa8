#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, starts, ends, axes?, steps?), with ONNX's rules: negative positions count from the end, and all are clamped.
struct Slice {
  static constexpr std::string_view kName = "Slice";

  /// Output index i reads input index start + i * step.
  struct Range {
    Dim start;
    Dim count;
    int64_t step = 1;
  };
  using Ranges = SmallVector<Range, 6>;
  /// One for every axis of x, if the parameters are known.
  static std::optional<Ranges> ranges(const Inputs& in);

  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  size_t permutable_inputs(const Inputs& in) const;
  void permute_axes(AxisPermutation& permutation) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Slice&) const = default;
};

}  // namespace brink::ops
