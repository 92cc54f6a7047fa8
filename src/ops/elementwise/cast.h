#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// Converts each element as convert_elements() does.
struct Cast {
  static constexpr std::string_view kName = "Cast";
  ElementType to = ElementType::f32;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static size_t permutable_inputs(const Inputs&) { return 1; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Cast&) const = default;
};

}  // namespace brink::ops
