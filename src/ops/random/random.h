#pragma once

#include "ops/core/op.h"
#include "ops/random/generator.h"

// Each evaluation gives other numbers. Not being foldable also keeps two such nodes from being merged.
namespace brink::ops {

/// (sizes): f32 or f64 numbers from [0, 1), or from the standard normal distribution.
struct RandomFill {
  static constexpr std::string_view kName = "RandomFill";
  enum class Distribution : std::uint8_t {
    uniform,
    /// sqrt(-2 log(1 - u)) cos(2 pi v), where (u, v) is the last axis of a uniform draw of the shape [sizes..., 2].
    normal
  };
  Distribution distribution;
  ElementType type;
  RandomSource source;

  ElementTypes element_types(const Inputs& in) const;
  static bool is_size_input(size_t) { return true; }
  static bool is_foldable() { return false; }
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const RandomFill&) const = default;
};

/// (logits [N, C], count): [N, count] classes, each drawn with the probabilities softmax(logits).
struct Multinomial {
  static constexpr std::string_view kName = "Multinomial";
  ElementType type;
  RandomSource source;

  ElementTypes element_types(const Inputs& in) const;
  static bool is_size_input(size_t index) { return index == 1; }
  static bool is_foldable() { return false; }
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Multinomial&) const = default;
};

/// Null unless the operator itself draws random numbers.
const RandomSource* random_source(const Op& op);

}  // namespace brink::ops
