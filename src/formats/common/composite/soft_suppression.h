#pragma once

#include "graph/builder.h"

namespace brink::formats {

/// All are scalars.
struct SoftSuppressionRule {
  /// The most boxes to keep of each list.
  ValueId most;
  /// Each kept box multiplies the others' scores by exp(-overlap^2 / (2 sigma)), if sigma is above zero.
  ValueId sigma;
  /// A box is dropped if it overlaps a kept one by more than this, or once its score is not above `score`.
  ValueId overlap;
  ValueId score;
};

/// The first two are [L, most], in the order of choice, and hold zeros past each list's count.
struct SoftSelection {
  ValueId indices;
  ValueId scores;
  /// i64 [L, 1].
  ValueId counts;
};

/// Soft non-maximum suppression in each of L lists: boxes [L, B, 4], as two corners, and scores [L, B]. It is a loop
/// of plain operators, since ONNX has no such operator.
SoftSelection suppress_softly(Builder& b, ValueId boxes, ValueId scores, const SoftSuppressionRule& rule);

}  // namespace brink::formats
