#pragma once

#include <span>

#include "kernels/rows.h"

// Kernels that combine whole pixels, the same way for every channel.
namespace brink::kernels {

struct Pooling {
  /// The averages divide by the taps on the input, or on the input and its padding.
  enum class Kind : std::uint8_t { max, average, average_with_padding };

  Kind kind = Kind::max;
  Rows<const float> input;
  Rows<float> output;
  Window2d window;
  int64_t channels = 0;
};

/// What an average at that position of the output divides by, as far as one axis goes.
inline int64_t pool_divisor(Pooling::Kind kind, const Window2d::Axis& axis, int64_t position) {
  if (kind == Pooling::Kind::average) return axis.taps_inside(position).size();
  return axis.taps_within(position, -axis.pad_before, axis.input + axis.pad_after).size();
}

void pool(Isa isa, const Pooling& problem, Range lines);

/// Resamples the middle axis of a dense [outer, size, inner] array: each output row is a weighted sum of input rows.
struct Blend {
  struct Tap {
    std::int32_t row;
    float weight;
  };

  const float* input = nullptr;
  float* output = nullptr;
  int64_t input_rows = 0;
  int64_t inner = 0;
  /// Output row i has the taps from starts[i] to starts[i + 1], and at least one.
  std::span<const std::int32_t> starts;
  const Tap* taps = nullptr;
};

/// `rows` counts the output rows of all the outer positions.
void blend(Isa isa, const Blend& problem, Range rows);

}  // namespace brink::kernels
