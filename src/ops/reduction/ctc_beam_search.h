#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// TensorFlow's prefix beam search: (logits [T, N, C], lengths [N]), where the last class is the blank. Gives the
/// labels of the best paths as i64 [N, paths, T], with -1 past the end of each, and their log probabilities [N, paths].
struct CtcBeamSearch {
  static constexpr std::string_view kName = "CTCBeamSearch";
  int64_t width = 1;
  int64_t paths = 1;
  /// Equal neighbours in a path become one, even those that a blank had kept apart.
  bool merges_repeats = false;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const CtcBeamSearch&) const = default;
};

}  // namespace brink::ops
