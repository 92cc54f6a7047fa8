#pragma once

#include "ops/core/op.h"

namespace brink::ops {

// Indices are of any integer type, and count from the end when negative. One out of range is an error.

/// (x, indices): whole slices along `axis`. The first `batch_axes` axes of both inputs are paired.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  Axis axis;
  size_t batch_axes = 0;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  size_t permutable_inputs(const Inputs& in) const;
  void permute_axes(AxisPermutation& permutation);
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Gather&) const = default;
};

/// (x, indices), of one rank: single elements along `axis`.
struct GatherElements {
  static constexpr std::string_view kName = "GatherElements";
  Axis axis;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const GatherElements&) const = default;
};

/// (x, indices): the last axis of `indices` holds coordinates in x.
struct GatherND {
  static constexpr std::string_view kName = "GatherND";
  size_t batch_axes = 0;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const GatherND&) const = default;
};

}  // namespace brink::ops
