#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "devices/cpu/cpu_device.h"
#include "devices/cpu/harness.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

namespace brink::testing {
namespace {

class CpuPaired : public ::testing::Test {
 protected:
  void SetUp() override {
    if (kernels::supported_isas().back() < kernels::Isa::avx2) GTEST_SKIP() << "only x86 with AVX2 has these kernels";
  }
};

TEST_F(CpuPaired, ProductsOfRandomShapes) {
  const std::string steps = run_trials(36, [](Trial& t) {
    t.traits.has_spare_adders = true;
    const int64_t columns = t.random.integer(100, 200);
    if (t.random.chance(0.5F)) {
      const int64_t depth = t.random.chance(0.2F) ? t.random.integer(1150, 1200) : t.random.integer(100, 200);
      const ValueId x = t.plain_input(t.random.floats({t.random.integer(24, depth > 200 ? 30 : 260), depth}));
      t.output(
          t.with_epilogue(ops::add(t, t.emit(ops::MatMul{}, {x, t.weights({depth, columns})}), t.weights({columns}))));
    } else {
      const int64_t channels = t.random.pick<int64_t>({16, 32, 144});
      ops::Window window = ops::Window::of({3, 3});
      window.strides = {2, 2};
      const ValueIds inputs{t.input({1, channels, t.random.integer(11, 14), 11}), t.weights({columns, channels, 3, 3}),
                            t.weights({columns})};
      t.output(t.with_epilogue(t.emit(ops::Conv{window}, inputs)));
    }
  });
  for (const char* kernel : {":gemm_paired", ":conv_gemm_paired"})
    EXPECT_NE(steps.find(kernel), std::string::npos) << kernel;
}

constexpr int64_t kPairedRows = 30;
constexpr int64_t kPairedDepth = 256;
constexpr int64_t kPairedColumns = 192;

/// Returns the kernel's name, without the instruction set.
std::string multiply_on_cpu(const Tensor& x, const Tensor& weights, Tensor& y) {
  Graph graph;
  Builder b(graph);
  graph.add_output("y", b.emit(ops::MatMul{}, {graph.add_input("x", type_of(x)), b.constant(weights)}));
  const auto device = make_cpu_device(1, {.isa = kernels::supported_isas().back(), .has_spare_adders = true});
  const auto program = device->compile(graph);
  y = Tensor(ElementType::f32, {kPairedRows, kPairedColumns});
  const std::byte* const input = x.data();
  std::byte* const output = y.data();
  const auto execution = program->instantiate(std::make_shared<Arena>());
  execution->run({&input, 1}, {&output, 1}, {});
  const std::string kernel = execution->steps()[0].kernel;
  return kernel.substr(0, kernel.rfind('_'));
}

/// The largest error of a finite result, over the length of the vector of its terms. The others must be as in f64.
double worst_relative_to_terms(const Tensor& x, const Tensor& weights, const Tensor& y) {
  const std::vector<double> a = to_reals(x);
  const std::vector<double> b = to_reals(weights);
  double worst = 0;
  for (int64_t i = 0; i < y.size(); ++i) {
    double sum = 0;
    double squares = 1e-300;
    for (int64_t k = 0; k < kPairedDepth; ++k) {
      const double term = a[i / kPairedColumns * kPairedDepth + k] * b[k * kPairedColumns + i % kPairedColumns];
      sum += term;
      squares += term * term;
    }
    const double actual = real_at(y, i);
    if (std::isnan(sum) ? std::isnan(actual) : actual == sum) continue;
    const double error = std::abs(actual - sum) / std::sqrt(squares);
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return worst;
}

TEST_F(CpuPaired, StaysAccurateWhateverTheScalesOfRowsChannelsAndColumns) {
  Random random(1);
  Tensor x = random.floats({kPairedRows, kPairedDepth}, 0, 1);
  Tensor weights = random.floats({kPairedDepth, kPairedColumns});
  const auto factors = [&](int64_t count, float decades) {
    std::vector<float> result(count);
    for (float& factor : result) factor = std::pow(10.0F, random.real(-decades, decades));
    return result;
  };
  std::vector<float> by_row = factors(kPairedRows, 8);
  std::copy_n(std::array{0.0F, 1e-25F, 1e25F}.begin(), 3, by_row.begin() + 5);
  const std::vector<float> by_channel = factors(kPairedDepth, 3);
  const std::vector<float> by_column = factors(kPairedColumns, 3);
  for (int64_t i = 0; i < x.size(); ++i)
    x.values<float>()[i] *= by_row[i / kPairedDepth] * by_channel[i % kPairedDepth];
  for (int64_t i = 0; i < weights.size(); ++i)
    weights.values<float>()[i] *= by_column[i % kPairedColumns] / by_channel[i / kPairedColumns];
  x.values<float>()[11 * kPairedDepth + 7] = INFINITY;
  x.values<float>()[13 * kPairedDepth + 200] = NAN;

  Tensor y;
  EXPECT_EQ(multiply_on_cpu(x, weights, y), "gemm_paired");
  // A plain sum of 256 terms in f32 reaches 2e-6.
  EXPECT_LT(worst_relative_to_terms(x, weights, y), 5e-6);
}

TEST_F(CpuPaired, LeavesSparseWeightsToThePlainKernel) {
  Tensor selection(ElementType::f32, {kPairedDepth, kPairedColumns});
  for (int64_t column = 0; column < kPairedColumns; ++column)
    selection.values<float>()[column * (kPairedColumns + 1)] = 1;
  const Tensor x = Random(1).floats({kPairedRows, kPairedDepth});
  Tensor y;
  EXPECT_EQ(multiply_on_cpu(x, selection, y), "gemm");
  EXPECT_EQ(worst_relative_to_terms(x, selection, y), 0);
}

}  // namespace
}  // namespace brink::testing
