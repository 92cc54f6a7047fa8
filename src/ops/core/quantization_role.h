#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace brink {

/// What an operator on floats can do on the integers that stand for them. The default is nothing: it stays in float.
struct QuantizationRole {
  enum class Kind : std::uint8_t {
    none,
    product,    ///< Sums products of input 0 and of weights, which are input 1.
    sum,        ///< A sum or an average, which rounding harms little.
    function,   ///< Anything else whose operands are worth rounding.
    selection,  ///< Each result is an element of input 0 or a filler, so it runs on the integers as they are.
  };
  static constexpr std::size_t kAllInputs = SIZE_MAX;

  Kind kind = Kind::none;
  /// How many of its first inputs are integers when it is fused into a Quantized; 0 if it never is. A product is
  /// fused with its weights, and does not set this.
  std::size_t operands = 0;
  /// Each result depends only on the same element of each input. So with one input that varies, a table can hold it.
  bool is_elementwise = false;
  /// The result depends only on how the elements of input 0 compare, which quantisation keeps.
  bool reads_only_order = false;
  /// What the results lie between, on any input.
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();
};

}  // namespace brink
