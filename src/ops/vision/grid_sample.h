#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x [N, C, spatial...], grid [N, sizes..., spatial rank]) gives [N, C, sizes...], as in ONNX. A point of the grid
/// lists its coordinates last axis first, each from -1 to 1.
struct GridSample {
  static constexpr std::string_view kName = "GridSample";
  enum class Mode : std::uint8_t { nearest, linear, cubic };
  enum class Padding : std::uint8_t { zeros, border, reflection };
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  /// -1 and 1 are the centres of the outermost pixels, not their outer edges.
  bool align_corners = false;

  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const GridSample&) const = default;
};

}  // namespace brink::ops
