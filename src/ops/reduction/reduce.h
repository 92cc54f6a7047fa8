#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, axes?). Without axes it reduces all of them; with an empty list, none.
struct Reduce {
  enum class Function : std::uint8_t { sum, mean, max, min, prod, l1, l2, sum_square, log_sum, log_sum_exp };
  Function function = Function::sum;
  bool keep_dims = true;

  /// For each axis of x, whether it is reduced; nothing if the axes are not known.
  static std::optional<AxisFlags> reduced_axes(const Inputs& in);

  /// ONNX's name: "ReduceSum" and so on.
  std::string_view name() const;
  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<Dims> symbolic_value(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  size_t permutable_inputs(const Inputs& in) const;
  void permute_axes(AxisPermutation& permutation) const;
  QuantizationRole quantization_role() const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Reduce&) const = default;
};

/// The position of the largest or smallest element along an axis, as i64.
struct ArgReduce {
  bool largest = true;
  Axis axis;
  bool keep_dims = true;
  /// Among equals take the last, not the first.
  bool last = false;

  std::string_view name() const { return largest ? "ArgMax" : "ArgMin"; }
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  static size_t permutable_inputs(const Inputs&) { return 1; }
  void permute_axes(AxisPermutation& permutation);
  static QuantizationRole quantization_role() { return {.reads_only_order = true}; }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const ArgReduce&) const = default;
};

}  // namespace brink::ops
