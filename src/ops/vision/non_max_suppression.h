#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// ONNX's: (boxes [N, B, 4], scores [N, C, B], most per class?, IoU threshold?, score threshold?) gives i64 [count, 3]
/// rows of sample, class and box.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  /// Boxes are centre and size, not two corners.
  bool centered = false;

  ElementTypes element_types(const Inputs& in) const;
  static bool has_data_dependent_size() { return true; }
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const NonMaxSuppression&) const = default;
};

}  // namespace brink::ops
