#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// How an update combines with what is there.
enum class ScatterMode : std::uint8_t { replace, add, mul, min, max };

/// (x, indices, updates): the inverse of GatherElements.
struct ScatterElements {
  static constexpr std::string_view kName = "ScatterElements";
  Axis axis;
  ScatterMode mode = ScatterMode::replace;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const ScatterElements&) const = default;
};

/// (x, indices, updates): the inverse of GatherND.
struct ScatterND {
  static constexpr std::string_view kName = "ScatterND";
  ScatterMode mode = ScatterMode::replace;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const ScatterND&) const = default;
};

/// Whether it is either scatter, in the mode that replaces.
bool replaces_elements(const Op& op);

}  // namespace brink::ops
