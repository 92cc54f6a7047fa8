#pragma once

#include "devices/cpu/integer/coverage.h"
#include "devices/cpu/products.h"
#include "kernels/integer/summation.h"
#include "kernels/winograd.h"
#include "ops/quantized/quantized.h"

namespace brink::cpu {

/// Lowers a node that is_integer_product(), once its geometry is worked out as for floats.
class IntegerProduct {
 public:
  /// `by_taps` is for kernels::integer_depthwise_taps(), whose words hold one input.
  IntegerProduct(const Lowering& l, const Node& node, bool by_taps);

  /// The input in the type that the words hold, at the offset `before` in a view of that shape, with the zero point
  /// around it. `run` is how many neighbouring elements a sum is sure to read.
  View staged(Lowering& l, const View& input, const Ints& shape, const Ints& before, const Order& order,
              int64_t run) const;
  /// As pack_and_multiply(), on the staged input.
  void multiply(Lowering& l, std::string_view kernel, Matrices matrices, Product product) const;

  /// The same product for a kernel whose words hold several inputs.
  IntegerProduct with_full_words(kernels::Isa isa) const;
  ElementType word_type() const;
  int64_t per_word() const { return by_taps_ ? 1 : has_byte_words_ ? 4 : 2; }
  kernels::Summation summation(int64_t words) const;
  kernels::Rounding rounding() const;
  std::int32_t input_zero_point() const { return static_cast<std::int32_t>(op_->input(0)->zero_points[0]); }
  /// The offsets of `matrices` are the slots of the words.
  View pack(Lowering& l, Matrices matrices, kernels::PackedFor kernel) const;
  View pack_winograd(Lowering& l, const View& weights, const View& bias, const kernels::Winograd& problem) const;
  /// The kernel's name in the counters.
  std::string name(std::string_view kernel) const;

 private:
  std::int32_t word_zero_point() const;

  const ops::Quantized* op_;
  kernels::Isa isa_;
  ElementType input_type_;
  ElementType weight_type_;
  bool by_taps_;
  bool has_byte_words_;
};

}  // namespace brink::cpu
