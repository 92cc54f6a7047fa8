#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x [N, C, ...], scale, bias, mean, variance), each [C]: the inference form.
struct BatchNorm {
  static constexpr std::string_view kName = "BatchNorm";
  float epsilon = 1e-5F;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const BatchNorm&) const = default;
};

/// (x, scale?, bias?): to mean 0 and variance 1 over `first_axis` and all after it. Scale and bias broadcast to x.
struct LayerNorm {
  static constexpr std::string_view kName = "LayerNorm";
  Axis first_axis = -1;
  float epsilon = 1e-5F;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const LayerNorm&) const = default;
};

/// (x, scale?): divides by sqrt(mean(x²) + epsilon) over `first_axis` and all after it. The scale broadcasts to x.
struct RmsNorm {
  static constexpr std::string_view kName = "RmsNorm";
  Axis first_axis = -1;
  float epsilon = 1e-5F;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const { return LayerNorm{first_axis}.shapes(in); }
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const { return LayerNorm{first_axis, epsilon}.attributes(); }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const RmsNorm&) const = default;
};

/// (x [N, C, ...], scale [C], bias [C]): normalises each group of channels of each sample. With as many groups as
/// channels this is instance normalisation.
struct GroupNorm {
  static constexpr std::string_view kName = "GroupNorm";
  int64_t groups = 1;
  float epsilon = 1e-5F;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const GroupNorm&) const = default;
};

/// x / (bias + alpha / size * (sum of squares over `size` neighbouring channels)) ^ beta, on [N, C, ...].
struct LocalResponseNorm {
  static constexpr std::string_view kName = "LocalResponseNorm";
  int64_t size = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const LocalResponseNorm&) const = default;
};

}  // namespace brink::ops
