#include <cmath>

#include "base/numbers.h"
#include "devices/cpu/harness.h"
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/lookup.h"
#include "ops/quantized/quantized.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink::testing {
namespace {

using enum ElementType;

/// Integers that stand for reals of about 1.
struct Operand {
  ValueId value;
  ops::QuantizationPtr quantization;
};

int64_t lowest(ElementType type) { return static_cast<int64_t>(ops::lowest_level(type)); }
int64_t highest(ElementType type) { return static_cast<int64_t>(ops::highest_level(type)); }
ElementType any_levels(Trial& t) { return t.random.pick({u8, u8, u8, i8, i8, i8, i16, u16}); }
float random_step(Trial& t, ElementType type) {
  return t.random.real(1, 3) / static_cast<float>(highest(type) - lowest(type));
}

Tensor random_levels(Trial& t, ElementType type, const Ints& shape) {
  Ints values(product(shape));
  for (int64_t& value : values) value = t.random.integer(lowest(type), highest(type));
  return from_integers(type, shape, values);
}

Operand activation(Trial& t, const Ints& shape, ElementType type) {
  return {t.input(shape, [&](const Ints& stored) { return random_levels(t, type, stored); }),
          ops::per_tensor(random_step(t, type), t.random.integer(lowest(type), highest(type)))};
}
Operand activation(Trial& t, const Ints& shape) { return activation(t, shape, any_levels(t)); }

/// Mostly centred, and mostly with a scale for each index along `axis`.
Operand integer_weights(Trial& t, const Ints& shape, size_t axis) {
  const ElementType type = t.random.pick({i8, i8, i8, u8, i16});
  const bool is_centred = t.random.chance(0.7F);
  Quantization quantization{.axis = axis};
  for (int64_t left = t.random.chance(0.7F) ? shape[axis] : 1; left > 0; --left) {
    quantization.scales.push_back(random_step(t, type));
    quantization.zero_points.push_back((type == u8 ? 128 : 0) + (is_centred ? 0 : t.random.integer(-40, 40)));
  }
  const Tensor values = random_levels(t, type, shape);
  return {t.random.chance(0.85F) ? t.constant(values) : t.plain_input(values),
          std::make_shared<Quantization>(quantization)};
}

Operand integer_bias(Trial& t, int64_t size) {
  if (t.random.chance(0.3F)) return {t.random.chance(0.5F) ? t.weights({size}) : ValueId{}, nullptr};
  return {t.constant(converted(random_levels(t, i16, {size}), i32)), ops::per_tensor(random_step(t, i16))};
}

/// Makes the result an output, with a range that suits values of about `magnitude`.
void quantized_output(Trial& t, Op inner, const std::vector<Operand>& operands, float magnitude, ElementType to) {
  t.is_quantized = true;
  ops::Quantized op{.op = std::move(inner), .to = to};
  ValueIds inputs;
  for (const Operand& operand : operands) {
    inputs.push_back(operand.value);
    op.inputs.push_back(operand.quantization);
  }
  const int64_t middle = to == f32 ? 0 : (lowest(to) + highest(to)) / 2 + t.random.integer(-20, 20);
  if (to != f32) op.output = ops::per_tensor(2 * magnitude * random_step(t, to), middle);
  if (to != f32 && t.random.chance(0.3F)) {
    op.lowest = static_cast<double>(middle);
    op.highest = static_cast<double>(highest(to) - 9);
  }
  t.output(ops::emit_quantized(t, op, inputs));
}

ElementType product_type(Trial& t) { return t.random.chance(0.1F) ? f32 : any_levels(t); }

void add_integer_convolution(Trial& t, const ops::Window& window, int64_t groups, int64_t inputs, int64_t outputs,
                             int64_t most, bool transposed = false) {
  Ints x{t.random.pick<int64_t>({1, 1, 2}), groups * inputs};
  Ints w = transposed ? Ints{x[1], outputs} : Ints{groups * outputs, inputs};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    x.push_back(t.random.integer(1, most) + (transposed ? 5 : window.span(axis) - 1));
    w.push_back(window.kernel[axis]);
  }
  quantized_output(t, transposed ? Op(ops::ConvTranspose{window, groups}) : Op(ops::Conv{window, groups}),
                   {activation(t, x), integer_weights(t, w, transposed ? 1 : 0), integer_bias(t, groups * outputs)},
                   std::sqrt(static_cast<float>(inputs * product(window.kernel))), product_type(t));
}

void expect_kernels(const std::string& steps, std::initializer_list<const char*> kernels) {
  for (const char* kernel : kernels) EXPECT_NE(steps.find(kernel), std::string::npos) << kernel;
}

TEST(CpuInteger, ConvolutionsOfAnyWindow) {
  const std::string steps = run_trials(200, [](Trial& t) {
    const auto rank = t.random.pick<size_t>({1, 2, 2, 3});
    const bool transposed = rank < 3 && t.random.chance(0.25F);
    const bool depthwise = t.random.chance(0.3F);
    add_integer_convolution(
        t, random_window(t.random, rank), depthwise ? t.channels() : t.random.pick<int64_t>({1, 1, 3}),
        depthwise ? 1 : t.random.integer(1, 9), depthwise ? t.random.pick<int64_t>({1, 1, 2}) : t.channels(),
        rank == 1                  ? 130
        : rank == 2 && !transposed ? 9
                                   : 2,
        transposed);
  });
  expect_kernels(steps, {"Conv:integer_conv_gemm", "integer_depthwise_taps", "integer_transposed_conv_gemm"});
  EXPECT_EQ(steps.find(":conv_gemm"), std::string::npos);
}

TEST(CpuInteger, DeepPointwiseConvolutions) {
  run_trials(40, [](Trial& t) {
    add_integer_convolution(t, ops::Window::of({1, 1}), 1, t.random.pick<int64_t>({3, 16, 65, 600}), t.channels(), 13);
  });
}

TEST(CpuInteger, Winograd) {
  int chosen = 0;
  for (int seed = 1; seed <= 50; ++seed) {
    Trial t(seed);
    ops::Window window = ops::Window::of({3, 3});
    for (Ints* pads : {&window.pads_before, &window.pads_after})
      *pads = {t.random.integer(0, 2), t.random.integer(0, 2)};
    const bool large = t.random.chance(0.15F);
    add_integer_convolution(t, window, 1, t.random.integer(32, large ? 34 : 70), large ? 33 : t.channels(),
                            large ? 50 : 12);
    ASSERT_TRUE(t.agrees()) << "seed " << seed;
    if (t.ever_ran("integer_winograd_2x2")) ++chosen;
  }
  EXPECT_GE(chosen, 10);
}

TEST(CpuInteger, WinogradDoesNotOverflow) {
  for (const int64_t channels : {917, 918}) {
    Trial t(1);
    t.is_quantized = true;
    const ops::Quantized op{.op = ops::Conv{ops::Window::of({3, 3})},
                            .inputs = {ops::per_tensor(1, -128), ops::per_tensor(1, 255)},
                            .to = f32};
    t.output(t.emit(
        op, {t.plain_input(filled(i8, {1, channels, 8, 8}, 127)), t.constant(filled(u8, {16, channels, 3, 3}, 0))}));
    EXPECT_TRUE(t.agrees());
    EXPECT_EQ(t.ever_ran("integer_winograd_2x2"), channels == 917);
  }
}

TEST(CpuInteger, ChainsOfConvolutionsInBands) {
  Trial t(1);
  t.traits.cache_bytes = 1 << 16;
  ops::Window window = ops::Window::of({3, 3});
  window.pads_before = window.pads_after = {1, 1};
  Operand x = activation(t, {1, 32, 61, 100}, u8);
  for (int layer = 0; layer < 3; ++layer) {
    // Powers of two keep the scaling exact, so that no difference is handed from layer to layer.
    const ops::Quantized op{.op = ops::Conv{window},
                            .inputs = {ops::per_tensor(1, 120), ops::per_tensor(1.0F / 1024, 131)},
                            .output = ops::per_tensor(1, 120),
                            .to = u8};
    x.value = t.emit(op, {x.value, t.constant(random_levels(t, u8, {32, 32, 3, 3}))});
  }
  t.is_quantized = true;
  t.output(x.value);
  EXPECT_TRUE(t.agrees());
  EXPECT_GT(t.chains(), 0);
}

TEST(CpuInteger, DepthwiseImages) {
  const std::string steps = run_trials(120, [](Trial& t) {
    const auto size = t.random.pick<int64_t>({3, 5});
    ops::Window window = ops::Window::of({size, size});
    window.strides = {t.random.integer(1, 2), t.random.integer(1, 2)};
    window.dilations[0] = t.random.pick<int64_t>({1, 1, 2});
    for (Ints* pads : {&window.pads_before, &window.pads_after})
      *pads = {t.random.integer(0, size), t.random.integer(0, size / 2)};
    add_integer_convolution(t, window, t.random.integer(6, 40), 1, 1, 20);
  });
  expect_kernels(steps, {"integer_depthwise_3x3", "integer_depthwise_5x5"});
}

TEST(CpuInteger, MatrixProducts) {
  const std::string steps = run_trials(100, [](Trial& t) {
    const int64_t depth = t.channels();
    const int64_t columns = t.channels();
    const bool transpose_b = t.random.chance(0.5F);
    Ints a = t.sizes(t.random.integer(0, 2), 7);
    a.push_back(depth);
    Ints b = transpose_b ? Ints{columns, depth} : Ints{depth, columns};
    const bool is_batched = a.size() == 3 && t.random.chance(0.5F);
    if (is_batched) b.insert(b.begin(), a[0]);
    quantized_output(t, ops::MatMul{transpose_b},
                     {activation(t, a), is_batched ? activation(t, b) : integer_weights(t, b, transpose_b ? 0 : 1),
                      integer_bias(t, t.random.chance(0.8F) ? columns : 1)},
                     static_cast<float>(is_batched ? depth : std::sqrt(depth)), product_type(t));
  });
  expect_kernels(steps, {"MatMul:integer_gemm", "MatMul:integer_gemv"});
}

TEST(CpuInteger, TheLargestProductsNeitherSaturateNorOverflow) {
  for (const ElementType input : {u8, i8, i16}) {
    for (const ElementType weight : {i8, u8, i16}) {
      Trial t(1);
      t.is_quantized = true;
      constexpr int64_t kDepth = 1500;
      const bool is_exact = size_of(input) == 1 && size_of(weight) == 1;
      const ops::Quantized op{.op = ops::MatMul{},
                              .inputs = {ops::per_tensor(1, lowest(input)), ops::per_tensor(1, weight == u8 ? 255 : 0)},
                              .output = is_exact ? ops::per_tensor(1) : nullptr,
                              .to = is_exact ? i32 : f32};
      t.output(t.emit(op, {t.plain_input(filled(input, {7, kDepth}, ops::highest_level(input))),
                           t.constant(filled(weight, {kDepth, 19}, ops::lowest_level(weight)))}));
      EXPECT_TRUE(t.agrees(is_exact ? 0 : 1e-5)) << to_string(input) << " by " << to_string(weight);
    }
  }
}

TEST(CpuInteger, Arithmetic) {
  const std::string steps = run_trials(200, [](Trial& t) {
    using enum ops::Binary::Function;
    Ints shape = t.sizes(t.random.integer(0, 3), 5);
    shape.push_back(t.channels());
    Ints other = shape;
    for (int64_t& size : other) size = t.random.chance(0.3F) ? 1 : size;
    const auto function = t.random.pick({add, sub, mul, min, max, prelu});
    if (function != prelu && t.random.chance(0.3F)) std::swap(shape, other);
    quantized_output(t, ops::Binary{function}, {activation(t, shape), activation(t, other)}, 2, any_levels(t));
  });
  EXPECT_EQ(steps.find("dequantize"), std::string::npos);
}

TEST(CpuInteger, ConversionsAndTables) {
  const std::string steps = run_trials(60, [](Trial& t) {
    const Ints shape{t.random.integer(1, 3), t.channels(), t.random.integer(1, 9)};
    const ElementType from = any_levels(t);
    const ElementType to = any_levels(t);
    const Operand x = activation(t, shape, from);
    t.output(ops::dequantize(t, x.value, x.quantization));
    t.output(ops::quantize(t, t.input(shape, -2, 2), x.quantization, from));
    t.output(t.emit(ops::Lookup{}, {x.value, t.constant(random_levels(t, to, ops::all_levels(from).shape()))}));
    quantized_output(t, ops::Identity{}, {x}, 1, to);
    quantized_output(t, ops::Concat{t.random.integer(0, 2)}, {x, activation(t, shape), x}, 1, to);
  });
  expect_kernels(steps, {":dequantize", ":quantize", ":requantize", ":lookup"});
}

TEST(CpuInteger, QuantizingRoundsTiesToEvenWhateverTheZeroPoint) {
  Trial t(1);
  const ValueId x = t.plain_input(floats({9}, {-1.25F, -0.75F, -0.25F, 0.25F, 0.75F, 1.25F, 1e30F, -INFINITY, 0}));
  for (const int64_t zero_point : {3, 4}) t.output(ops::quantize(t, x, ops::per_tensor(0.5F, zero_point), i8));
  EXPECT_TRUE(t.agrees(0));
}

TEST(CpuInteger, PoolsMeansAndResizes) {
  const std::string steps = run_trials(80, [](Trial& t) {
    const auto rank = t.random.pick<size_t>({1, 2, 2});
    ops::Window window = random_window(t.random, rank);
    Ints shape{t.random.integer(1, 2), t.channels()};
    std::vector<float> scales{1, 1};
    for (size_t axis = 0; axis < rank; ++axis) {
      shape.push_back(window.span(axis) + t.random.integer(1, 6));
      scales.push_back(t.random.real(0.5F, 3));
      for (Ints* pads : {&window.pads_before, &window.pads_after})
        (*pads)[axis] = window.dilations[axis] > 1 ? 0 : std::min((*pads)[axis], window.kernel[axis] - 1);
    }
    const Operand x = activation(t, shape);
    const ValueId factors = t.constant(floats({std::ssize(scales)}, scales));
    t.output(
        t.emit(ops::ArgReduce{t.random.chance(0.5F), t.random.integer(0, 2), true, t.random.chance(0.5F)}, {x.value}));
    t.output(t.emit(ops::MaxPool{window}, {x.value}));
    t.output(t.emit(ops::Resize{}, {x.value, {}, factors}));
    quantized_output(t, ops::AveragePool{window, t.random.chance(0.5F)}, {x}, 1, any_levels(t));
    quantized_output(t, ops::Resize{ops::Resize::Mode::linear}, {x, {}, {factors}}, 1, any_levels(t));
    const auto function = t.random.pick({ops::Reduce::Function::mean, ops::Reduce::Function::sum});
    const Ints axes = t.random.chance(0.5F) ? Ints{0, -1} : Ints{t.random.integer(0, 2)};
    quantized_output(t, ops::Reduce{function, t.random.chance(0.5F)}, {x, {ops::integers(t, axes)}}, 4, any_levels(t));
  });
  expect_kernels(steps,
                 {"MaxPool:integer_pool", "AveragePool:integer_pool", "ReduceMean:integer_pool", "integer_resize"});
  EXPECT_EQ(steps.find("dequantize"), std::string::npos);
}

TEST(CpuInteger, WhatHasNoIntegerKernelRunsInFloatsAndSaysSo) {
  Trial t(1);
  quantized_output(t, ops::Softmax{-1}, {activation(t, {10}, u8)}, 0.1F, u8);
  EXPECT_TRUE(t.agrees());
  expect_kernels(join(t.steps(), " "), {":dequantize", "Softmax:softmax", ":quantize"});
}

}  // namespace
}  // namespace brink::testing
