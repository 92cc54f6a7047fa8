#include "kernels/integer/winograd.h"

#include <array>
#include <numeric>
#include <vector>
#include "kernels/pack.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/integer/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

using ShortTag = hn::CappedTag<std::int16_t, kLeastIntegerWinogradChannels>;
using Shorts = hn::Vec<ShortTag>;
constexpr auto kShortLanes = static_cast<int64_t>(hn::MaxLanes(ShortTag()));

HWY_INLINE void transform_input(Shorts& a, Shorts& b, Shorts& c, Shorts& d) {
  const Shorts sum = b + c;
  a = a - c;
  d = d - b;
  c = c - b;
  b = sum;
}

/// `pixels` are the 16 of a tile's square, and null outside the image.
template <bool kInside>
HWY_INLINE void input_tile(const std::byte* const (&pixels)[16], const Levels& levels, int64_t channels,
                           std::byte* points, int64_t point_step) {
  const hn::Rebind<std::uint8_t, ShortTag> bytes;
  const Shorts sign = hn::Set(ShortTag(), static_cast<std::int16_t>(sign_offset(levels.type)));
  const Shorts zero_point = hn::Set(ShortTag(), static_cast<std::int16_t>(levels.zero_point)) + sign;
  for (int64_t next = 0; next < channels; next += kShortLanes) {
    // The last vector steps back, so as to be full.
    const int64_t channel = std::min(next, channels - kShortLanes);
    Shorts v[16];
    BRINK_UNROLL
    for (int i = 0; i < 16; ++i) {
      const auto* from = reinterpret_cast<const std::uint8_t*>(pixels[i]);
      v[i] = kInside || from != nullptr ? hn::Xor(hn::PromoteTo(ShortTag(), hn::LoadU(bytes, from + channel)), sign)
                                        : zero_point;
      if (i % 4 == 3) transform_input(v[i - 3], v[i - 2], v[i - 1], v[i]);
    }
    BRINK_UNROLL
    for (int x = 0; x < 4; ++x) transform_input(v[x], v[4 + x], v[8 + x], v[12 + x]);
    // Every other point is a difference, in which the zero point cancels.
    v[5] = v[5] - hn::ShiftLeft<2>(zero_point);
    BRINK_UNROLL
    for (int i = 0; i < 16; ++i)
      hn::StoreU(v[i], ShortTag(), reinterpret_cast<std::int16_t*>(points + i * point_step) + channel);
  }
}

void input_of(const Winograd& problem, Rows<const std::byte> input, const Levels& levels, Range tiles,
              Rows<std::byte> points) {
  const Window2d& window = problem.window;
  const int64_t across = problem.tiles_across();
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const int64_t top = window.y.origin(tile / across * 2);
    const int64_t left = window.x.origin(tile % across * 2);
    const std::byte* pixels[16];
    BRINK_UNROLL
    for (int i = 0; i < 16; ++i) {
      const int64_t y = top + i / 4;
      const int64_t x = left + i % 4;
      pixels[i] = y >= 0 && y < window.y.input && x >= 0 && x < window.x.input ? input.at(y, x) : nullptr;
    }
    std::byte* row = points.at(0, tile - tiles.begin);
    if (pixels[0] != nullptr && pixels[15] != nullptr) {
      input_tile<true>(pixels, levels, problem.input_channels, row, points.line_step);
    } else {
      input_tile<false>(pixels, levels, problem.input_channels, row, points.line_step);
    }
  }
}

void output_of(const Winograd& problem, Rows<const std::byte> points, Range tiles, const std::int32_t* weights,
               const Rounding& rounding, Rows<std::byte> output) {
  const Writer writer(rounding);
  const int64_t channels = problem.output_channels;
  const Panels panels(kLanes, kHas32Registers, channels);
  const int64_t packed_rows = point_summation(problem).packed_rows();
  const int64_t across = problem.tiles_across();
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const int64_t top = tile / across * 2;
    const int64_t left = tile % across * 2;
    const bool has_right = left + 1 < problem.window.x.output;
    const bool has_bottom = top + 1 < problem.window.y.output;
    std::byte* const corner = output.at(top, left);
    const std::byte* const row = points.at(0, tile - tiles.begin);
    for (int64_t panel = 0, channel = 0; panel < panels.count(); ++panel) {
      const int64_t width = panels.width(panel);
      const std::int32_t* header = weights + channel * packed_rows;
      for (const int64_t end = channel + width; channel < end; channel += kLanes, header += kLanes) {
        Words half[4][2];
        BRINK_UNROLL
        for (int y = 0; y < 4; ++y) {
          const auto point = [&](int x) BRINK_INLINE_LAMBDA {
            return load_words(reinterpret_cast<const std::int32_t*>(row + (4 * y + x) * points.line_step) + channel);
          };
          half[y][0] = point(0) + point(1) + point(2);
          half[y][1] = point(1) - point(2) + point(3);
        }
        const Vec multiplier = load_floats(header) * splat(0.25F);
        const Vec bias = load_floats(header + width);
        const auto write = [&](Words sum, std::byte* pixel) BRINK_INLINE_LAMBDA {
          writer.write(fma(to_floats(sum), multiplier, bias), pixel, channel, channels - channel);
        };
        BRINK_UNROLL
        for (int x = 0; x < 2; ++x) {
          if (x == 1 && !has_right) break;
          std::byte* pixel = corner + x * output.step;
          write(half[0][x] + half[1][x] + half[2][x], pixel);
          if (has_bottom) write(half[1][x] - half[2][x] + half[3][x], pixel + output.line_step);
        }
      }
    }
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {
namespace {

std::array<int, 4> transform_weights(int a, int b, int c) { return {2 * a, a + b + c, a - b + c, 2 * c}; }

/// Writes the points of nine weights, `step` apart.
void transform_filter(const std::byte* filter, int sign, int zero_point, std::int16_t* points, int64_t step) {
  const auto weight = [&](int tap) { return (std::to_integer<int>(filter[tap]) ^ sign) - sign - zero_point; };
  const auto line = [&](int y) { return transform_weights(weight(3 * y), weight(3 * y + 1), weight(3 * y + 2)); };
  const std::array lines{line(0), line(1), line(2)};
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) {
    const std::array column = transform_weights(lines[0][x], lines[1][x], lines[2][x]);
#pragma GCC unroll 4
    for (int y = 0; y < 4; ++y) points[(4 * y + x) * step] = static_cast<std::int16_t>(column[y]);
  }
}

}  // namespace

void integer_winograd_weights(Isa isa, const Winograd& problem, const UnpackedIntegers& matrix, std::int32_t* packed) {
  const Summation summation = point_summation(problem);
  // Padded, so that the points of a filter fall in different sets of the cache.
  const int64_t row = (2 * summation.words / 32 + 1) * 32;
  const int64_t column_step = problem.points() * row;
  std::vector<std::int16_t> points(matrix.columns * column_step);
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t channel = 0; channel < problem.input_channels; ++channel) {
      transform_filter(matrix.data + column * matrix.column_step + 9 * channel, sign_offset(matrix.type),
                       matrix.zero_points[column], &points[column * column_step + channel], row);
    }
  }
  std::vector<std::int32_t> slots(2 * summation.words);
  std::iota(slots.begin(), slots.end(), 0);
  const std::vector<std::int32_t> zeros(matrix.columns);
  const int64_t packed_size = Panels(isa, matrix.columns).padded_columns() * summation.packed_rows();
  for (int64_t point = 0; point < problem.points(); ++point) {
    pack_integers(isa, summation,
                  {reinterpret_cast<const std::byte*>(&points[point * row]), ElementType::i16, slots, matrix.columns,
                   column_step, 0, zeros.data(), matrix.multipliers, matrix.biases},
                  PackedFor::gemm, packed + point * packed_size);
  }
}

void integer_winograd_input(Isa isa, const Winograd& problem, Rows<const std::byte> input, const Levels& levels,
                            Range tiles, Rows<std::byte> points) {
  BRINK_DISPATCH(isa, input_of)(problem, input, levels, tiles, points);
}

void integer_winograd_output(Isa isa, const Winograd& problem, Rows<const std::byte> points, Range tiles,
                             const std::int32_t* weights, const Rounding& rounding, Rows<std::byte> output) {
  BRINK_DISPATCH(isa, output_of)(problem, points, tiles, weights, rounding, output);
}

}  // namespace brink::kernels
#endif
