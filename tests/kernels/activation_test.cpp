#include <cmath>
#include <cstdlib>

#include "kernels/elementwise.h"
#include "support/tensors.h"

namespace brink::kernels {
namespace {

using Kind = Activation::Kind;

/// The largest error over many magnitudes of x, relative to the exact value or to `floor` if that is larger.
double worst_error(Isa isa, const Activation& activation, double (*exact)(double), double floor) {
  std::vector<float> x{0};
  for (float magnitude = 1e-6F; magnitude < 85; magnitude *= 1.01F) x.insert(x.end(), {magnitude, -magnitude});
  std::vector<float> y(x.size());
  activate(isa, activation, x.data(), 0, y.data(), 0, 1, std::ssize(x));
  double worst = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double error = std::abs(y[i] - exact(x[i])) / std::max(std::abs(exact(x[i])), floor);
    worst = error <= worst ? worst : error;
  }
  return worst;
}

TEST(Activation, IsAccurateAtEveryMagnitude) {
  constexpr double kTiny = 1e-37;
  for (const Isa isa : supported_isas()) {
    SCOPED_TRACE(to_string(isa));
    EXPECT_LT(worst_error(isa, {Kind::exp}, [](double x) { return std::exp(x); }, kTiny), 1e-6);
    EXPECT_LT(worst_error(isa, {Kind::sigmoid}, [](double x) { return 1 / (1 + std::exp(-x)); }, kTiny), 1e-6);
    EXPECT_LT(worst_error(isa, {Kind::swish, 1}, [](double x) { return x / (1 + std::exp(-x)); }, kTiny), 1e-6);
    EXPECT_LT(worst_error(isa, {Kind::sin}, [](double x) { return std::sin(x); }, 1), 1e-6);
    EXPECT_LT(worst_error(isa, {Kind::cos}, [](double x) { return std::cos(x); }, 1), 1e-6);
    EXPECT_LT(worst_error(isa, {Kind::tanh}, [](double x) { return std::tanh(x); }, kTiny), 1e-6);
    EXPECT_LT(worst_error(isa, {Kind::erf}, [](double x) { return std::erf(x); }, kTiny), 2e-6);
    EXPECT_LT(worst_error(isa, {Kind::elu, 1, 1}, [](double x) { return x < 0 ? std::expm1(x) : x; }, kTiny), 2e-6);
    EXPECT_LT(
        worst_error(isa, {Kind::mish}, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }, kTiny), 1e-6);
    EXPECT_LT(
        worst_error(isa, {Kind::gelu}, [](double x) { return x / 2 * (1 + std::erf(x / std::sqrt(2))); }, 1), 1e-6);
  }
}

TEST(Activation, ExpOverflowsAndUnderflows) {
  for (const Isa isa : supported_isas()) {
    std::vector<float> x{INFINITY, 89, -INFINITY, -200};
    activate(isa, {Kind::exp}, x.data(), 0, x.data(), 0, 1, 4);
    EXPECT_EQ(x, (std::vector<float>{INFINITY, INFINITY, 0, 0})) << to_string(isa);
  }
}

TEST(Activation, GatesCloseFarBelowZero) {
  for (const Isa isa : supported_isas()) {
    for (const Kind kind : {Kind::sigmoid, Kind::swish, Kind::mish, Kind::gelu_tanh}) {
      std::vector<float> x{-3e38F, -1e20F, -200};
      activate(isa, {kind, 1}, x.data(), 0, x.data(), 0, 1, 3);
      EXPECT_EQ(x, std::vector<float>(3)) << to_string(isa) << ' ' << static_cast<int>(kind);
    }
  }
}

TEST(Isa, IsCappedByTheEnvironment) {
  for (const Isa isa : supported_isas()) {
    setenv("BRINK_ISA", to_string(isa).c_str(), 1);
    EXPECT_EQ(best_isa(), isa);
  }
  setenv("BRINK_ISA", "AVX512_VNNI", 1);
  EXPECT_EQ(best_isa(), supported_isas().back());
  setenv("BRINK_ISA", "mmx", 1);
  EXPECT_TRUE(testing::refuses([] { best_isa(); }, Error::Kind::invalid_argument, "avx2"));
  unsetenv("BRINK_ISA");
}

}  // namespace
}  // namespace brink::kernels
