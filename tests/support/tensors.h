#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "base/integers.h"
#include "brink/error.h"
#include "brink/tensor.h"

namespace brink::testing {

/// A seeded source of sizes and tensors that gives the same values with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// From `low` to `high`, both included.
  int64_t integer(int64_t low, int64_t high);
  float real(float low, float high);
  bool chance(float probability) { return real(0, 1) < probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, std::ssize(choices) - 1)];
  }
  Tensor floats(Ints shape, float low = -1, float high = 1);

 private:
  std::uint64_t next();

  std::uint64_t state_;
};

Tensor floats(Ints shape, const std::vector<float>& values);

/// Same type and shape, and no element further off than `tolerance` times the largest expected magnitude.
/// NaN and infinity must match in place.
::testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5);

/// `action` throws an Error of that kind whose message holds `text`.
::testing::AssertionResult refuses(const std::function<void()>& action, Error::Kind kind, const std::string& text);

}  // namespace brink::testing
