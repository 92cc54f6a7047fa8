#include <cmath>

#include "ops/core/elements.h"
#include "ops/elementwise/binary.h"
#include "ops/quantized/tflite/fixed_point.h"
#include "ops/quantized/tflite/kernels.h"

namespace brink::ops::tflite {
namespace {

/// `function` takes and gives levels less their zero points.
template <class Function>
Tensor map_pairs(const Operands& n, Function function) {
  Tensor y(ElementType::i64, broadcast(n.in.shape(0), n.in.shape(1)).sizes());
  map_elements<int64_t>(n.centred(0), n.centred(1), y,
                        [&](int64_t a, int64_t b) { return function(a, b) + n.output_zero_point(); });
  return y;
}

/// Brings both operands to one scale, with some bits to spare below their own steps.
class CommonScale {
 public:
  CommonScale(const Operands& n, int spare_bits)
      : spare_bits_(spare_bits),
        twice_largest_(2.0 * std::max(n.scale(0), n.scale(1))),
        left_(Multiplier::of(n.scale(0) / twice_largest_)),
        right_(Multiplier::of(n.scale(1) / twice_largest_)) {}

  double scale() const { return std::ldexp(twice_largest_, -spare_bits_); }
  int64_t left(int64_t x) const { return left_.times(x << spare_bits_); }
  int64_t right(int64_t x) const { return right_.times(x << spare_bits_); }

 private:
  int spare_bits_;
  double twice_largest_;
  Multiplier left_;
  Multiplier right_;
};

}  // namespace

Tensor combine(const Operands& n) {
  using enum Binary::Function;
  const Binary::Function function = n.op.op.as<Binary>()->function;
  if (function == add || function == sub) {
    const CommonScale common(n, n.has_16_bits() ? 15 : 20);
    const Multiplier to_output = Multiplier::of(common.scale() / n.output_scale());
    if (to_output.exponent > 0) return {};  // TFLite refuses a result that is finer than its spare bits.
    const int64_t sign = function == add ? 1 : -1;
    return map_pairs(n, [&](int64_t a, int64_t b) { return to_output.times(common.left(a) + sign * common.right(b)); });
  }
  if (function != mul && function != prelu) return {};
  const Multiplier of_product = Multiplier::of(n.scale(0) * n.scale(1) / n.output_scale());
  const Multiplier of_first = Multiplier::of(n.scale(0) / n.output_scale());
  return map_pairs(n, [&](int64_t a, int64_t b) {
    return function == prelu && a >= 0 ? of_first.times(a) : of_product.times(a * b);
  });
}

Tensor squared_difference(const Operands& n) {
  if (n.has_16_bits()) return {};
  const CommonScale common(n, 7);
  const Multiplier to_output = Multiplier::of(common.scale() * common.scale() / n.output_scale());
  if (to_output.exponent > 0) return {};
  return map_pairs(n, [&](int64_t a, int64_t b) {
    const int64_t difference = common.left(a) - common.right(b);
    return to_output.times(difference * difference);
  });
}

}  // namespace brink::ops::tflite
