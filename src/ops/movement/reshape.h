#pragma once

#include "ops/core/op.h"

namespace brink::ops {

// These leave the elements as they are and where they are. Lists of sizes and axes are inputs of any integer type.

struct Identity {
  static constexpr std::string_view kName = "Identity";
  static constexpr bool kOnlyReshapes = true;

  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Identity&) const = default;
};

/// (x, sizes). One size may be -1, for what is left.
struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  static constexpr bool kOnlyReshapes = true;
  static constexpr bool kTakesUnranked = true;
  /// A size of 0 stands for the input's size on that axis.
  bool zero_copies = false;

  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Reshape&) const = default;
};

/// To rank 2: the axes before `axis`, and the rest. `axis` may equal the rank, and counts from it when negative.
struct Flatten {
  static constexpr std::string_view kName = "Flatten";
  static constexpr bool kOnlyReshapes = true;
  static constexpr bool kTakesUnranked = true;
  int64_t axis = 1;

  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Flatten&) const = default;
};

/// (x, axes?). Without axes, drops every axis of size 1.
struct Squeeze {
  static constexpr std::string_view kName = "Squeeze";
  static constexpr bool kOnlyReshapes = true;

  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Squeeze&) const = default;
};

/// (x, axes), where the axes are the output's.
struct Unsqueeze {
  static constexpr std::string_view kName = "Unsqueeze";
  static constexpr bool kOnlyReshapes = true;

  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  static QuantizationRole quantization_role() { return {QuantizationRole::Kind::selection}; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Unsqueeze&) const = default;
};

inline bool only_reshapes(const Op& op) { return op.only_reshapes(); }

}  // namespace brink::ops
