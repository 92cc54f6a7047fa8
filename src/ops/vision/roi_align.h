#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x [N, C, H, W], boxes [R, 4] as x1 y1 x2 y2, each box's sample [R]) gives [R, C, height, width], as in ONNX.
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  int64_t height = 1;
  int64_t width = 1;
  /// Points along each side of a cell; 0 for one to a pixel.
  int64_t sampling_ratio = 0;
  float spatial_scale = 1;
  /// Takes the largest weighted neighbour of any point, not the mean of the points.
  bool takes_maximum = false;
  /// Shifts the boxes by half a pixel. Without it, a box is at least one pixel wide and high.
  bool half_pixel = true;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const RoiAlign&) const = default;
};

}  // namespace brink::ops
