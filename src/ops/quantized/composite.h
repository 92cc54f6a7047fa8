#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// A function that is several operators in floats, but that TFLite rounds only once. It exists only inside a Quantized.
struct Composite {
  enum class Function : std::uint8_t {
    squared_difference,  ///< (a - b)², with broadcasting.
    reciprocal_sqrt,
    unit_length,  ///< x divided by its length along the last axis.
  };

  /// What unit_length divides by at least.
  static constexpr double kLeastLength = 1e-6;

  Function function = Function::squared_difference;

  std::string_view name() const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Composite&) const = default;
};

}  // namespace brink::ops
