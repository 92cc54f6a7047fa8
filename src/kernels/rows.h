#pragma once

#include "kernels/isa.h"

namespace brink::kernels {

/// A grid of rows, such as the pixels of a channels-last image. Steps are in elements.
template <class Element>
struct Rows {
  Element* data = nullptr;
  /// To the next row of a line.
  int64_t step = 0;
  int64_t line_step = 0;

  Element* at(int64_t line, int64_t row) const { return data + line * line_step + row * step; }
};

/// From `begin` up to but not including `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  /// Part `index` of `count` nearly equal parts.
  Range part(int64_t index, int64_t count) const {
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }
};

/// A window over a channels-last image, with padding that is never stored.
struct Window2d {
  struct Axis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_before = 0;
    int64_t pad_after = 0;

    /// The input position of an output position's first tap.
    int64_t origin(int64_t position) const { return position * stride - pad_before; }
    /// The taps of an output position that fall on the input positions from `low` up to `high`.
    Range taps_within(int64_t position, int64_t low, int64_t high) const {
      const auto taps_before = [&](int64_t limit) {
        const int64_t distance = limit - origin(position);
        const int64_t count = dilation == 1 ? distance : (distance + dilation - 1) / dilation;
        return count < 0 ? 0 : count > kernel ? kernel : count;
      };
      return {taps_before(low), taps_before(high)};
    }
    Range taps_inside(int64_t position) const { return taps_within(position, 0, input); }
  };

  Axis y;
  Axis x;
};

}  // namespace brink::kernels
