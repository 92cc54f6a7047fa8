#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// A kernel sliding over the spatial axes of [N, C, spatial...]. Every list has one entry for each spatial axis.
struct Window {
  /// The SAME modes pad so that output = ceil(input / stride); an odd total has its extra at the end or the start.
  enum class Padding : std::uint8_t { given, same_upper, same_lower };

  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads_before;
  Ints pads_after;
  Padding padding = Padding::given;
  /// Keep a last window that hangs past the padding, provided that it starts inside the input or its leading pad.
  bool ceil_mode = false;

  /// Stride 1, dilation 1 and no padding.
  static Window of(Ints kernel);

  size_t rank() const { return kernel.size(); }
  /// The distance from the first tap to just past the last.
  int64_t span(size_t axis) const;
  /// Throws InvalidModel unless the lists agree in length, with each other and with `x`, and hold sensible values.
  void check(const Shape& x) const;
  /// The output's spatial sizes for an input [N, C, spatial...].
  Dims output_sizes(const Shape& x) const;
  /// The same window with its pads given, if they can be known for an input of that shape.
  std::optional<Window> with_given_pads(const Shape& x) const;
  /// Whether output position i reads input position i alone, along that spatial axis.
  bool is_pointwise(size_t axis) const;
  /// As an operator's attributes() gives them. The pads are those before each axis, then those after.
  std::string attributes() const;

  bool operator==(const Window&) const = default;
};

}  // namespace brink::ops
