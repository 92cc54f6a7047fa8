// The contract of every convolution and product: each result is accurate against the terms of its own window, and is
// not finite exactly where the direct sum is not.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/numbers.h"
#include "devices/gpu/gpu_trials.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/reduction/softmax.h"

namespace brink::testing {
namespace {

/// Over the sum of the terms' magnitudes, as docs/cpu.md promises.
constexpr double kContractTolerance = 5e-5;

/// Calls change(value, position) for each element.
void for_elements(Tensor& tensor, const std::function<void(float&, const Ints&)>& change) {
  Ints position(tensor.rank());
  for (float& value : tensor.values<float>()) {
    change(value, position);
    brink::advance(position, tensor.shape());
  }
}

/// Noise with one or two kinds of trouble. `summed` is the axis of the channels.
Tensor troubled_input(Random& random, const Ints& shape, size_t summed) {
  Tensor x = random.floats(shape);
  if (random.chance(0.4F)) for_elements(x, [](float& value, const Ints&) { value = std::max(value, 0.0F); });
  // An overflow beside an infinity gives NaN or not, by the order of the sum.
  const bool may_overflow = random.chance(0.3F);
  for (int64_t round = random.integer(1, 2); round > 0; --round) {
    // A box of pixels, in one channel or in all: from a single pixel to most of the picture.
    Ints low = shape;
    Ints high = shape;
    const bool is_point = random.chance(0.4F);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool is_whole = axis == summed && random.chance(0.6F);
      low[axis] = is_whole ? 0 : random.integer(0, shape[axis] - 1);
      high[axis] = is_whole ? shape[axis] : is_point ? low[axis] + 1 : random.integer(low[axis] + 1, shape[axis]);
    }
    const bool takes_outside = random.chance(0.2F);
    const float density = random.pick({1.0F, 1.0F, 0.1F, 0.003F});
    const float odd = may_overflow ? -FLT_MAX : random.pick({INFINITY, -INFINITY, NAN});
    const float fill = random.pick({0.0F, 0.0F, 1e20F, -9999.0F, odd, odd});
    const float factor = random.pick({1e-30F, 1e-6F, 1e-3F, 0.03F, 30.0F, 300.0F, 1e4F, 1e12F});
    const bool fills = random.chance(0.6F);
    for_elements(x, [&](float& value, const Ints& at) {
      bool is_inside = true;
      for (size_t axis = 0; axis < at.size(); ++axis) is_inside &= at[axis] >= low[axis] && at[axis] < high[axis];
      if (is_inside != takes_outside && random.chance(density) && std::abs(value) <= 1)
        value = fills ? fill : value * factor;
    });
  }
  return x;
}

/// Mostly dense noise. Otherwise some outputs ignore some channels or taps, or all but do, or one channel dominates.
Tensor varied_weights(Random& random, const Ints& shape, size_t output_axis) {
  Tensor weights = random.floats(shape, -0.2F, 0.2F);
  const int64_t kind = random.integer(0, 11);
  const int64_t chosen = random.integer(0, shape[output_axis] - 1);
  const float dominant = random.pick({30.0F, 1e3F, 1e4F});
  const float faint = random.pick({0.0F, 1e-7F});
  for_elements(weights, [&](float& value, const Ints& at) {
    const int64_t output = at[output_axis];
    const int64_t channel = at[1 - output_axis];
    const bool is_faint = (kind == 0 && output == chosen) || (kind == 1 && channel == 0) ||
                          (kind == 2 && output == chosen && channel % 2 == 0) ||
                          (kind == 3 && at.size() > 2 && at[2] != 1) || (kind == 4 && random.chance(0.02F));
    if (is_faint) value *= faint;
    if (kind == 6 && output == chosen && channel == 0) value *= dominant;
    if (kind == 5) value *= std::pow(10.0F, -static_cast<float>(output % 4 + channel % 2));
  });
  return weights;
}

Tensor magnitudes(const Tensor& tensor) {
  Tensor result(tensor.type(), tensor.shape());
  std::ranges::transform(tensor.values<float>(), result.values<float>().begin(), [](float x) { return std::abs(x); });
  return result;
}

/// The first operand is the model's input, and the others are constants.
void expect_contract(Trial& t, const Op& op, const std::vector<Tensor>& operands) {
  Graph graph;
  Builder of_magnitudes(graph);
  ValueIds inputs;
  ValueIds terms;
  for (const Tensor& operand : operands) {
    inputs.push_back(inputs.empty() ? t.plain_input(operand) : t.constant(operand));
    terms.push_back(of_magnitudes.constant(magnitudes(operand)));
  }
  t.graph().add_output("y", t.emit(op, inputs));
  graph.add_output("terms", of_magnitudes.emit(op, terms));
  t.terms = evaluate(graph, {})[0];
}

void troubled_convolution(Trial& t, const ops::Window& window, const Ints& x, int64_t outputs, int64_t groups = 1,
                          bool transposed = false) {
  Ints w = transposed ? Ints{x[1], outputs / groups} : Ints{outputs, x[1] / groups};
  w.insert(w.end(), window.kernel.begin(), window.kernel.end());
  std::vector<Tensor> operands{troubled_input(t.random, x, 1), varied_weights(t.random, w, transposed ? 1 : 0)};
  if (t.random.chance(0.3F)) operands.push_back(t.random.floats({outputs}));
  expect_contract(t, transposed ? Op(ops::ConvTranspose{window, groups}) : Op(ops::Conv{window, groups}), operands);
}

ops::Window padded_square(Trial& t, int64_t side) {
  ops::Window window = ops::Window::of({side, side});
  for (Ints* pads : {&window.pads_before, &window.pads_after}) *pads = {t.random.integer(0, 2), t.random.integer(0, 2)};
  return window;
}

void any_convolution(Trial& t) {
  const auto rank = t.random.pick<size_t>({1, 2, 2});
  const ops::Window window = random_window(t.random, rank);
  const auto groups = t.random.pick<int64_t>({1, 1, 2, 11});
  Ints x{1, groups == 11 ? groups : groups * t.random.integer(1, 9)};
  for (size_t axis = 0; axis < rank; ++axis) x.push_back(t.random.integer(7, 11));
  troubled_convolution(t, window, x, groups * t.random.integer(1, groups == 11 ? 2 : 12), groups,
                       t.random.chance(0.3F));
}

void troubled_product(Trial& t, int64_t rows, int64_t depth, int64_t columns) {
  expect_contract(t, ops::MatMul{},
                  {troubled_input(t.random, {rows, depth}, 1), varied_weights(t.random, {depth, columns}, 1)});
}

void any_product(Trial& t) {
  troubled_product(t, t.random.pick<int64_t>({1, 5, 30}), t.random.pick<int64_t>({7, 64, 800}),
                   t.random.integer(1, 40));
}

void expect_kernels(const std::string& steps, std::initializer_list<const char*> kernels) {
  for (const char* kernel : kernels) EXPECT_NE(steps.find(kernel), std::string::npos) << kernel;
}

TEST(Contract, Winograd) {
  const auto build = [](Trial& t) {
    const int64_t most = t.random.pick<int64_t>({6, 14, 14, 22});
    const Ints x{1, t.random.integer(16, 34), t.random.integer(4, most), t.random.integer(4, most)};
    troubled_convolution(t, padded_square(t, 3), x, t.random.integer(16, 33));
  };
  expect_kernels(run_trials(200, build, kContractTolerance), {"winograd_2x2", "winograd_4x4"});
}

TEST(Contract, WinogradAlongOneAxis) {
  const auto build = [](Trial& t) {
    ops::Window window = ops::Window::of({t.random.pick<int64_t>({3, 3, 5, 7, 9})});
    window.dilations[0] = t.random.pick<int64_t>({1, 1, 3});
    window.pads_before[0] = window.pads_after[0] = window.span(0) / 2;
    troubled_convolution(t, window, {1, t.random.pick<int64_t>({16, 35, 70}), t.random.integer(130, 160)}, 32);
  };
  expect_kernels(run_trials(80, build, kContractTolerance), {"winograd_1d"});
}

TEST(Contract, WinogradWithAHoleInADominantChannel) {
  const auto build = [](Trial& t) {
    Tensor x = t.random.floats({1, 64, 12, 12}, 0, 1);
    Tensor weights = t.random.floats({16, 64, 3, 3});
    const float larger_input = t.random.pick({1.0F, 10.0F, 100.0F, 1e3F});
    const float larger_weight = t.random.pick({1.0F, 30.0F, 1e2F, 1e4F});
    for_elements(x, [&](float& value, const Ints& at) {
      if (at[1] == 0) value *= at[2] > 3 && at[3] > 2 && at[3] < 9 ? 0 : larger_input;
    });
    for (float& weight : weights.values<float>().first(9)) weight *= larger_weight;
    expect_contract(t, ops::Conv{padded_square(t, 3)}, {x, weights});
  };
  expect_kernels(run_trials(30, build, kContractTolerance), {"winograd_4x4"});
}

TEST(Contract, NormalisingAConstantGivesZero) {
  const auto build = [](Trial& t) {
    const ValueId x =
        t.plain_input(filled(ElementType::f32, {1, 4, t.random.integer(30, 400)}, t.random.real(0.5F, 200)));
    t.graph().add_output("layer", t.emit(ops::LayerNorm{-1, 1e-12F}, {x}));
    const ValueIds inputs{x, t.weights({4}), t.constant(Tensor(ElementType::f32, {4}))};
    t.graph().add_output("group", t.emit(ops::GroupNorm{2, 1e-12F}, inputs));
  };
  expect_kernels(run_trials(10, build, 0), {"layer_norm", "group_norm"});
}

TEST(Contract, WinogradOnWidePictures) {
  const auto build = [](Trial& t) { troubled_convolution(t, padded_square(t, 3), {2, 16, 8, 210}, 16); };
  expect_kernels(run_trials(6, build, kContractTolerance), {"winograd_4x4"});
}

TEST(Contract, DirectTilesInChainsWithEpilogues) {
  const auto build = [](Trial& t) {
    t.traits.cache_bytes = 16 << 10;
    ops::Window window = ops::Window::of({3, 3});
    window.pads_before = window.pads_after = {1, 1};
    ValueId y = t.input({1, 17, 22, t.random.pick<int64_t>({9, 60})}, [&](const Ints& shape) {
      Tensor x = t.random.floats(shape);
      for (int i = 0; i < 4; ++i) x.values<float>()[t.random.integer(0, x.size() - 1)] = NAN;
      return x;
    });
    for (int layer = 0; layer < 2; ++layer)
      y = t.with_epilogue(t.emit(ops::Conv{window}, {y, t.weights({17, 17, 3, 3}), t.weights({17})}));
    t.output(y);
  };
  expect_kernels(run_trials(12, build, kContractTolerance), {"winograd_4x4"});
}

TEST(Contract, DirectConvolutions) {
  expect_kernels(run_trials(120, any_convolution, kContractTolerance),
                 {":conv_gemm", "transposed_conv_gemm", "depthwise_taps"});
}

TEST(Contract, DepthwiseImagesAndFirstLayers) {
  const auto build = [](Trial& t) {
    const bool is_depthwise = t.random.chance(0.7F);
    ops::Window window = padded_square(t, is_depthwise ? t.random.pick<int64_t>({3, 5, 7}) : 3);
    window.strides[0] = window.strides[1] = t.random.integer(1, 2);
    const int64_t channels = t.random.integer(2, 19);
    if (is_depthwise)
      return troubled_convolution(t, window, {1, channels, 9, t.random.integer(7, 20)}, channels, channels);
    troubled_convolution(t, window, {1, t.random.integer(1, 4), 7, 90}, channels);
  };
  expect_kernels(run_trials(60, build, kContractTolerance),
                 {"depthwise_3x3", "depthwise_5x5", "depthwise_7x7", "conv_first_layer"});
}

TEST(Contract, MatrixProducts) { expect_kernels(run_trials(60, any_product, kContractTolerance), {":gemm", ":gemv"}); }

/// The product of x and a matrix that the model holds as bytes, each of which stands for so many steps.
void expect_contract_of_bytes(Trial& t, const Tensor& x, const Tensor& bytes, float step) {
  t.traits.cache_bytes = 4 << 10;  // As floats they would not fit.
  const auto product = [&](Builder& b, ValueId left, const Tensor& right) {
    const ValueIds encoded{b.constant(converted(right, ElementType::i8)),
                           b.constant(filled(ElementType::f32, {}, step))};
    return b.emit(ops::MatMul{}, {left, b.emit(ops::DequantizeLinear{}, encoded)});
  };
  t.graph().add_output("y", product(t, t.plain_input(x), bytes));
  Graph graph;
  Builder of_magnitudes(graph);
  graph.add_output("terms", product(of_magnitudes, of_magnitudes.constant(magnitudes(x)), magnitudes(bytes)));
  t.terms = evaluate(graph, {})[0];
}

Tensor whole_numbers(Random& random, const Ints& shape, int64_t least, int64_t most) {
  Tensor tensor(ElementType::f32, shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(random.integer(least, most));
  return tensor;
}

TEST(Contract, ByteWeights) {
  const auto build = [](Trial& t) {
    const Tensor x = troubled_input(t.random, {t.random.pick<int64_t>({1, 1, 3, 13}), 200}, 1);
    expect_contract_of_bytes(t, x, whole_numbers(t.random, {200, 90}, -127, 127), 0.0013F);
  };
  expect_kernels(run_trials(80, build, kContractTolerance), {"gemv_byte_weights", "gemm_byte_weights"});
}

TEST(Contract, PairedProducts) {
  if (kernels::supported_isas().back() < kernels::Isa::avx2) GTEST_SKIP() << "only x86 with AVX2 has these kernels";
  const auto build = [](Trial& t) {
    t.traits.has_spare_adders = true;
    if (t.random.chance(0.7F)) return troubled_product(t, t.random.integer(24, 40), t.random.integer(100, 260), 110);
    ops::Window window = padded_square(t, 3);
    window.strides = {2, 2};
    troubled_convolution(t, window, {1, 16, 11, 11}, 100);
  };
  expect_kernels(run_trials(100, build, kContractTolerance), {":gemm_paired", "conv_gemm_paired"});
}

TEST(Contract, WholeNumbersGiveExactSums) {
  const auto build = [](Trial& t) {
    const auto whole = [&](const Ints& shape, int64_t least, int64_t most) {
      return whole_numbers(t.random, shape, least, most);
    };
    const auto most = t.random.pick<int64_t>({1, 3, 100});
    if (t.random.chance(0.4F))
      return expect_contract(t, ops::Conv{padded_square(t, 3)},
                             {whole({1, 24, 12, 12}, 0, 9), whole({24, 24, 3, 3}, 1, most)});
    const auto rows = t.random.pick<int64_t>({1, 30});
    if (t.random.chance(0.5F))
      return expect_contract_of_bytes(t, whole({rows, 160}, 0, 255), whole({160, 110}, 1, most), 1);
    t.traits.has_spare_adders = rows > 1 && kernels::supported_isas().back() >= kernels::Isa::avx2;
    expect_contract(t, ops::MatMul{}, {whole({rows, 160}, 0, 255), whole({160, 110}, 1, most)});
  };
  expect_kernels(run_trials(40, build, 0), {"gemv_byte_weights"});
}

TEST(Contract, MeansOfOnesAreOne) {
  const auto build = [](Trial& t) {
    const int64_t length = t.random.pick<int64_t>({41, 47, 55, 61, 82});
    const Tensor ones = filled(ElementType::f32, {1, 3, length}, 1);
    if (t.random.chance(0.5F)) return expect_contract(t, ops::AveragePool{ops::Window::of({length})}, {ones});
    t.graph().add_output("y", ops::reduce(t, ops::Reduce::Function::mean, t.plain_input(ones), {2}, true));
  };
  expect_kernels(run_trials(12, build, 0), {"pool", "reduce"});
}

TEST(Contract, AttentionKeepsAQueryToItself) {
  const auto build = [](Trial& t) {
    Tensor queries = t.random.floats({2, 50, 8});
    queries.values<float>()[t.random.integer(0, queries.size() - 1)] = t.random.pick({1e20F, INFINITY, NAN});
    Tensor values = t.random.floats({2, 9, 8});
    values.values<float>()[t.random.integer(0, values.size() - 1)] = NAN;
    const ValueId scores = t.emit(ops::MatMul{}, {t.plain_input(queries), t.plain_input(t.random.floats({2, 8, 9}))});
    t.graph().add_output("y", t.emit(ops::MatMul{}, {t.emit(ops::Softmax{-1}, {scores}), t.plain_input(values)}));
  };
  expect_kernels(run_trials(12, build), {"attention"});
}

TEST_P(Gpu, ContractOfProducts) {
  trials(24, any_convolution, kContractTolerance);
  trials(12, any_product, kContractTolerance);
}

}  // namespace
}  // namespace brink::testing
