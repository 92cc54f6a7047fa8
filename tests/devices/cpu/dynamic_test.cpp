#include "ops/quantized/dynamic.h"

#include "base/numbers.h"
#include "devices/cpu/harness.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

namespace brink::testing {
namespace {

Tensor any_bytes(Trial& t, ElementType type, const Ints& shape) {
  const int64_t most = t.random.pick({20, 128});
  Ints values(product(shape));
  for (int64_t& value : values) value = t.random.integer(-most, most - 1) + (type == ElementType::u8 ? 128 : 0);
  return from_integers(type, shape, values);
}

/// Its input is floats, the results of a DynamicQuantize, or bytes of either sign.
void add_dynamic_product(Trial& t, const Op& op, const Ints& shape, const Ints& weights, int64_t columns) {
  using enum ops::DynamicProduct::Input;
  using enum ElementType;
  t.is_quantized = true;
  ValueIds inputs(kBias + 1);
  if (t.random.chance(0.3F)) {
    const ElementType type = t.random.pick({u8, i8});
    inputs[kInput] = t.input(shape, [&](const Ints& stored) { return any_bytes(t, type, stored); });
    inputs[kInputScale] = t.plain_input(floats({}, {0.01F}));
    if (t.random.chance(0.8F)) inputs[kInputZero] = t.plain_input(any_bytes(t, type, {}));
  } else {
    // One extreme leaves most of the range unused, as in real activations.
    inputs[kInput] = t.input(shape, [&](const Ints& stored) {
      Tensor values = t.random.floats(stored, t.random.pick({-1.0F, 0.0F}), 1);
      values.values<float>().back() *= t.random.pick({1.0F, -9.0F});
      return values;
    });
    if (t.random.chance(0.4F)) {
      const ValueIds bytes = t.emit_all(ops::DynamicQuantize{}, {inputs[kInput]});
      std::tie(inputs[kInput], inputs[kInputScale], inputs[kInputZero]) = std::tie(bytes[0], bytes[1], bytes[2]);
    }
  }
  const ElementType type = t.random.pick({u8, i8});
  const auto one_or_each = [&] { return Ints{t.random.chance(0.5F) ? 1 : columns}; };
  inputs[kWeights] = t.constant(any_bytes(t, type, weights));
  if (t.random.chance(0.7F)) inputs[kWeightZeros] = t.constant(any_bytes(t, type, one_or_each()));
  inputs[kWeightScales] = t.weights(one_or_each(), -0.01F, 0.01F);
  if (t.random.chance(0.5F)) inputs[kBias] = t.weights({columns});
  t.output(t.with_epilogue(t.emit(ops::DynamicProduct{op}, inputs)));
}

TEST(CpuDynamic, MatrixProducts) {
  const std::string steps = run_trials(150, [](Trial& t) {
    Ints shape = t.sizes(t.random.integer(1, 4), t.random.chance(0.1F) ? 9 : 4);
    const bool is_large = t.random.chance(0.05F);
    if (is_large) shape = {t.random.pick<int64_t>({1, 110}), 0};
    shape.back() = is_large ? 300 : t.channels();
    const int64_t columns = is_large ? 290 : t.channels();
    add_dynamic_product(t, ops::MatMul{}, shape, {shape.back(), columns}, columns);
  });
  for (const char* kernel : {"MatMul:integer_dynamic_gemm", "MatMul:integer_dynamic_gemv", ":dynamic_quantize"})
    EXPECT_NE(steps.find(kernel), std::string::npos) << kernel;
}

TEST(CpuDynamic, ConvolutionsOfAnyWindow) {
  const std::string steps = run_trials(120, [](Trial& t) {
    const ops::Window window = random_window(t.random, t.random.pick<size_t>({1, 2, 2, 3}));
    Ints shape{t.random.pick<int64_t>({1, 1, 2}), t.random.pick<int64_t>({1, 3, 8, 19})};
    Ints weights{t.channels(), shape[1]};
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      shape.push_back(t.random.integer(1, window.rank() == 1 ? 130 : 11 - 3 * std::ssize(window.kernel)) +
                      window.span(axis) - 1);
      weights.push_back(window.kernel[axis]);
    }
    add_dynamic_product(t, ops::Conv{window}, shape, weights, weights[0]);
  });
  EXPECT_NE(steps.find("Conv:integer_dynamic_conv_gemm"), std::string::npos);
}

}  // namespace
}  // namespace brink::testing
