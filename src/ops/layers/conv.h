#pragma once

#include "ops/layers/window.h"

namespace brink::ops {

/// (x [N, C, spatial...], weights [M, C / groups, kernel...], bias [M]?)
struct Conv {
  static constexpr std::string_view kName = "Conv";
  Window window;
  int64_t groups = 1;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::product}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Conv&) const = default;
};

/// (x [N, C, spatial...], weights [C, M / groups, kernel...], bias [M]?). Input position i adds to output positions
/// i * stride + tap * dilation - pads_before. The full result, (input - 1) * stride + span long, is cropped by the
/// pads; a negative pad extends it, which is how an output padding is expressed. With SAME, output = input * stride.
struct ConvTranspose {
  static constexpr std::string_view kName = "ConvTranspose";
  Window window;
  int64_t groups = 1;

  /// The window with its pads given. They never depend on the input's size.
  Window with_given_pads() const;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::product}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const ConvTranspose&) const = default;
};

}  // namespace brink::ops
