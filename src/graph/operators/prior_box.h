#pragma once

#include <array>

#include "graph/builder.h"

namespace brink::ops {

/// The default boxes of an SSD detector: the same few, placed in every cell of a grid over the image.
struct PriorBoxes {
  struct Box {
    float width = 0;
    float height = 0;
    /// From the cell's anchor point to the box's centre, in pixels.
    float shift_x = 0;
    float shift_y = 0;
    /// The size is a share of the image's height, not a number of pixels.
    bool relative = false;
    /// The left and top edges stop at 0, and the right and bottom at 1.
    bool cropped = false;
  };

  std::vector<Box> boxes;
  /// Where the anchor point lies in a cell, from 0 to 1.
  float offset = 0.5F;
  /// Clamps every coordinate to [0, 1].
  bool clip = false;
  std::array<float, 4> variances = {};
};

/// Emits f32 [2, cells * boxes * 4]: left, top, right and bottom of each box as shares of the image, then the
/// variances. `grid`, `image` and `step` (the pixels from cell to cell) are f32 lists of height and width. The result
/// is plain arithmetic on them, so it follows a reshaped model and becomes a constant once sizes are known.
ValueId prior_boxes(Builder& b, const PriorBoxes& priors, ValueId grid, ValueId image, ValueId step);

}  // namespace brink::ops
