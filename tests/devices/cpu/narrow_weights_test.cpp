#include "base/numbers.h"
#include "devices/cpu/harness.h"
#include "graph/operators/build.h"
#include "ops/indexing/gather.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/decode_weights.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::testing {
namespace {

/// In a random encoding. Integers have their scales by tensor, by position along an axis, or by block along one.
ValueId narrow_weights(Trial& t, const Ints& shape) {
  using enum ElementType;
  t.traits.cache_bytes = 4 << 10;  // As floats they would not fit.
  const ElementType type = t.random.pick({f16, bf16, i8, i8, u8, u8});
  if (is_float(type)) return t.emit(ops::DecodeWeights{}, {t.constant(converted(t.random.floats(shape), type))});

  const auto integers = [&](const Ints& sizes) {
    return t.constant(converted(t.random.floats(sizes, type == u8 ? 0 : -128, type == u8 ? 255 : 127), type));
  };
  const int64_t axis = t.random.integer(0, std::ssize(shape) - 1);
  const auto block = t.random.pick<int64_t>({0, 0, 0, 10, 32});
  Ints scales = block > 0 ? shape : t.random.chance(0.8F) ? Ints{shape[axis]} : Ints{};
  if (block > 0) scales[axis] = ceil_div(shape[axis], block);
  return t.emit(ops::DequantizeLinear{axis, block}, {integers(shape), t.weights(scales, 1e-3F, 1e-2F),
                                                     t.random.chance(0.5F) ? integers(scales) : ValueId{}});
}

void expect_narrow_kernels(const std::string& steps, std::initializer_list<const char*> kernels) {
  for (const char* kernel : kernels) EXPECT_NE(steps.find(kernel), std::string::npos) << kernel;
}

TEST(CpuNarrowWeights, MatrixProducts) {
  const std::string steps = run_trials(50, [](Trial& t) {
    const bool transpose_b = t.random.chance(0.5F);
    const int64_t depth = t.random.integer(130, 150);
    const int64_t columns = t.random.integer(130, 150) * t.random.pick({1, 1, 3});
    Ints shape = transpose_b ? Ints{columns, depth} : Ints{depth, columns};
    if (t.random.chance(0.2F)) shape.insert(shape.begin(), 2);
    const ValueId x = t.input({t.random.pick<int64_t>({1, 1, 2, 4, 5, 13}), depth});
    const ValueId y = t.emit(ops::MatMul{transpose_b}, {x, narrow_weights(t, shape)});
    t.output(t.with_epilogue(ops::add(t, y, t.weights({columns}))));
  });
  expect_narrow_kernels(steps, {"gemv_byte_weights", "gemm_byte_weights", "gemm_f16_weights", "gemm_bf16_weights"});
}

TEST(CpuNarrowWeights, Convolutions) {
  const std::string steps = run_trials(30, [](Trial& t) {
    ops::Window window = ops::Window::of({t.random.integer(1, 2), 3});
    window.strides[1] = t.random.integer(1, 2);
    const int64_t groups = t.random.integer(1, 2);
    const int64_t inputs = t.random.integer(74, 80);
    const int64_t outputs = t.random.integer(74, 80);
    const bool transposed = t.random.chance(0.3F);
    Ints shape = transposed ? Ints{groups * inputs, outputs} : Ints{groups * outputs, inputs};
    shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
    const ValueIds operands{t.input({1, groups * inputs, t.random.integer(2, 3), t.random.integer(3, 6)}),
                            narrow_weights(t, shape), t.parameter({groups * outputs})};
    const Op op = transposed ? Op(ops::ConvTranspose{window, groups}) : Op(ops::Conv{window, groups});
    t.output(t.with_epilogue(t.emit(op, operands)));
  });
  expect_narrow_kernels(steps,
                        {":conv_gemm_byte_weights", ":conv_gemm_f16_weights", ":transposed_conv_gemm_byte_weights"});
}

TEST(CpuNarrowWeights, TablesThatAreAlsoReadAsFloats) {
  const std::string steps = run_trials(30, [](Trial& t) {
    const Ints shape{t.random.integer(26, 30), t.random.integer(26, 30), t.random.integer(26, 30)};
    const ValueId table = narrow_weights(t, shape);
    const Tensor indices = converted(t.random.floats(t.sizes(t.random.integer(0, 2), 4), -26, 25), ElementType::i32);
    t.output(t.emit(ops::Gather{t.random.integer(0, 2)}, {table, t.plain_input(indices)}));
    if (t.random.chance(0.2F)) t.output(ops::add(t, table, t.input({shape.back()})));
  });
  expect_narrow_kernels(steps, {"gather_byte_weights", "gather_f16_weights"});
}

}  // namespace
}  // namespace brink::testing
