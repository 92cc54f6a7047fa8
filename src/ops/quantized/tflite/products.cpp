#include "base/numbers.h"
#include "ops/core/elements.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/tflite/fixed_point.h"
#include "ops/quantized/tflite/kernels.h"

namespace brink::ops::tflite {
namespace {

constexpr size_t kWeights = 1;
constexpr size_t kBias = 2;

/// One for each output channel, or one for all.
std::vector<Multiplier> channel_multipliers(const Operands& n) {
  const std::vector<float>& scales = n.quantization(kWeights).scales;
  // The kernels for signed convolutions always take a scale for each channel, even if the file has only one.
  const bool is_per_tensor = scales.size() == 1 && (n.op.op.is<MatMul>() || n.in.element(0) == ElementType::u8);
  std::vector<Multiplier> multipliers;
  for (const float scale : scales) {
    const double product = is_per_tensor ? n.scale(0) * scale : double{n.scale(0)} * scale;
    multipliers.push_back(Multiplier::of(product / n.output_scale()));
  }
  return multipliers;
}

/// The kernels for 16 bits do, unless the file asks for a narrower sum by the type of its bias.
bool sums_in_64_bits(const Operands& n) {
  return n.has_16_bits() && (!n.in.has(kBias) || n.in.element(kBias) == ElementType::i64);
}

}  // namespace

Tensor multiply(const Operands& n) {
  const Tensor factors[] = {n.centred(0), n.centred(kWeights)};
  Tensor y = n.op.op.evaluate(factors)[0];
  const std::vector<Multiplier> multipliers = channel_multipliers(n);
  const Ints bias = n.in.has(kBias) ? to_integers(n.in[kBias]) : Ints{0};
  const bool is_wide = sums_in_64_bits(n);
  const int64_t plane = n.op.op.is<MatMul>() ? 1 : Lines(y.shape(), 1).inner;
  size_t position = 0;
  for (int64_t& sum : y.values<int64_t>()) {
    const size_t channel = position++ / plane;
    const Multiplier& multiplier = multipliers[channel % multipliers.size()];
    sum = static_cast<int64_t>(static_cast<std::uint64_t>(sum) + bias[channel % bias.size()]);
    sum = (is_wide ? multiplier.times_wide(sum) : multiplier.times(sum)) + n.output_zero_point();
  }
  return y;
}

}  // namespace brink::ops::tflite
