#pragma once

#include "execute/cpu/integer/coverage.h"
#include "execute/cpu/products.h"
#include "kernels/integer/summation.h"
#include "kernels/winograd.h"
#include "ops/quantized/quantized.h"

namespace brink::cpu {

/// The integer side of a node that is_integer_product(), whose geometry is worked out as for floats.
///
/// A kernel multiplies a word of two or four neighbouring inputs at a time. The terms of a sum come in runs whose
/// inputs lie side by side, and each run is cut into words; a last word that is not full gets weights of zero.
class IntegerProduct {
 public:
  /// `by_taps` is for kernels::integer_depthwise_taps(), whose words hold one input.
  IntegerProduct(FactTable facts, const Node& node, kernels::Isa dot_isa, bool by_taps);

  /// The input in the type that the words hold, at the offset `before` in a view of that shape, with the zero point
  /// around it. `packing` is what keeps the inputs of a run side by side.
  View staged(CpuBinder& binder, const View& input, const Ints& shape, const Ints& before, const Order& order,
              int64_t run, Packing packing) const;
  /// The matrices with the slots of their words for offsets.
  Matrices in_words(Matrices matrices, int64_t run) const;
  /// As multiply_by_matrices(), on the staged input.
  void multiply(CpuBinder& binder, const Label& kernel, Product product, int64_t run) const;

  /// The same product for a kernel whose words hold several inputs.
  IntegerProduct with_full_words(kernels::Isa isa) const;
  kernels::Isa isa() const { return isa_; }
  ElementType word_type() const;
  int64_t per_word() const { return by_taps_ ? 1 : has_byte_words_ ? 4 : 2; }
  kernels::Summation summation(int64_t words) const;
  kernels::Rounding rounding() const;
  std::int32_t input_zero_point() const { return static_cast<std::int32_t>(op_->input(0)->zero_points[0]); }
  /// The offsets of `matrices` are the slots of the words.
  PackJob packing_of(Matrices matrices, kernels::PackedFor kernel) const;
  Tensor pack(Preparer& preparer, Matrices matrices, kernels::PackedFor kernel) const;
  Tensor pack_winograd(Preparer& preparer, const View& weights, const View& bias,
                       const kernels::Winograd& problem) const;
  /// The kernel's name in the counters.
  Label name(const Label& kernel) const;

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
