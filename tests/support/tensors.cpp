#include "support/tensors.h"

#include <cmath>

#include "base/numbers.h"
#include "base/text.h"

namespace brink::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

// SplitMix64.
std::uint64_t Random::next() {
  std::uint64_t bits = state_ += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31);
}

int64_t Random::integer(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(next() % static_cast<std::uint64_t>(high - low + 1));
}

float Random::real(float low, float high) { return low + (high - low) * static_cast<float>(next() >> 40) * 0x1p-24F; }

Tensor Random::floats(Ints shape, float low, float high) {
  Tensor tensor(ElementType::f32, std::move(shape));
  for (float& value : tensor.values<float>()) value = real(low, high);
  return tensor;
}

Tensor floats(Ints shape, const std::vector<float>& values) { return Tensor::of(std::move(shape), values); }

AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual || actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return AssertionFailure() << format("got {}, expected {}", actual, expected);
  }
  const std::vector<double> got = to_reals(actual);
  const std::vector<double> wanted = to_reals(expected);
  double largest = 0;
  for (const double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (same || std::abs(got[i] - wanted[i]) <= tolerance * largest) continue;
    return AssertionFailure() << format("element {} of {} is {}, expected {}", i, actual, got[i], wanted[i]);
  }
  return AssertionSuccess();
}

AssertionResult refuses(const std::function<void()>& action, Error::Kind kind, const std::string& text) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string(error.what()).find(text) != std::string::npos) return AssertionSuccess();
    return AssertionFailure() << format("threw kind {}: {}", static_cast<int>(error.kind()), error.what());
  }
  return AssertionFailure() << "nothing was thrown";
}

}  // namespace brink::testing
