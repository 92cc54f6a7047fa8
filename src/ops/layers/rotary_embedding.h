#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x [..., size], cosines [..., width], sines [..., width]), whose leading axes broadcast. The first `width` elements
/// of each row make pairs (a, b), which become (a cos - b sin, b cos + a sin); each element has its own column of the
/// tables. The rest of the row stays as it is.
struct RotaryEmbedding {
  static constexpr std::string_view kName = "RotaryEmbedding";
  /// Whether a pair is two neighbours, and not one element from each half of the width.
  bool interleaved = false;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const RotaryEmbedding&) const = default;
};

}  // namespace brink::ops
