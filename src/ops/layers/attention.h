#pragma once

#include <limits>

#include "ops/core/op.h"

namespace brink::ops {

/// (q [..., S, size], k [..., T, size], v [..., T, value size], bias?, keep?, positions?, first?, last?):
/// softmax(scale * q kᵀ + bias) v, over the keys that each query sees. The leading axes broadcast, as in MatMul.
///
/// `bias` (floats) and `keep` (bool) broadcast against the scores [..., S, T]. `positions` (i64, [T]) numbers the keys,
/// counting up by one, and `first` and `last` (i64, [..., S, 1]) bound the positions that a query sees. So a causal
/// mask of any alignment, a window and the lengths of a batch all take memory in proportion to S + T.
struct Attention {
  static constexpr std::string_view kName = "Attention";
  enum Input : std::uint8_t { kQueries, kKeys, kValues, kBias, kKeep, kPositions, kFirst, kLast };
  /// Which rows of weights become zeros: none, those whose scores are all -inf, or all that softmax leaves NaN.
  enum class Guard : std::uint8_t { none, masked, nan };

  float scale = 1;
  /// Unless it is 0, a scaled product x becomes softcap * tanh(x / softcap).
  float softcap = 0;
  /// So many heads in a row share each head of k and v. Heads are the third axis from the end.
  int64_t group = 1;
  /// The score of a key that is not seen is `fill`, plus its product and its bias where the two flags say so.
  float fill = -std::numeric_limits<float>::infinity();
  bool adds_product = false;
  bool adds_bias = false;
  /// Whether bias, keep and positions may have more than T columns, of which the first T count.
  bool crops_masks = false;
  Guard guard = Guard::none;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Attention&) const = default;
};

}  // namespace brink::ops
