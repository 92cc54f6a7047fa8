#pragma once

#include "ops/layers/window.h"

namespace brink::ops {

/// Padding never wins. With `indices`, a second output holds each winner's position in the flattened input.
struct MaxPool {
  static constexpr std::string_view kName = "MaxPool";
  enum class Indices : std::uint8_t { none, row_major, column_major };
  Window window;
  Indices indices = Indices::none;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  QuantizationRole quantization_role() const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const MaxPool&) const = default;
};

struct AveragePool {
  static constexpr std::string_view kName = "AveragePool";
  Window window;
  /// Divide by the taps inside the padded input, not those inside the input. Taps past the padding never count.
  bool count_padding = false;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  static QuantizationRole quantization_role() { return {.kind = QuantizationRole::Kind::sum, .operands = 1}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const AveragePool&) const = default;
};

}  // namespace brink::ops
