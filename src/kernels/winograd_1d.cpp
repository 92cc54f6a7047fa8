#include "kernels/winograd_1d.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "base/integers.h"
#include "kernels/elementwise.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_1d.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

// The interpolation points are 0, 1, -1, 2, -2; then 1/2 and -1/2 if there are 7 or 8; and infinity if there are 6
// or 8. With M the polynomial whose roots they are, the input's row for the point a holds the coefficients of M / (x -
// a).

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kTile = Winograd1d::kTile;

/// The rows of a and -a.
HWY_INLINE void point_pair(Vec even, float a, Vec odd, Vec* v) {
  v[0] = a == 1 ? even + odd : fma(splat(a), odd, even);
  v[1] = a == 1 ? even - odd : hn::NegMulAdd(splat(a), odd, even);
}

template <int kPoints>
HWY_INLINE void to_points(const Vec (&d)[kPoints], Vec (&v)[kPoints]) {
  if constexpr (kPoints == 6) {
    const auto whole = [&](int i)
                           BRINK_INLINE_LAMBDA { return fma(splat(4), d[i], fma(splat(-5), d[i + 2], d[i + 4])); };
    v[0] = whole(0);
    point_pair(fma(splat(-4), d[2], d[4]), 1, fma(splat(-4), d[1], d[3]), v + 1);
    point_pair(d[4] - d[2], 2, d[3] - d[1], v + 3);
    v[5] = whole(1);
  } else {
    const auto whole = [&](int i)
                           BRINK_INLINE_LAMBDA { return fma(splat(5.25F), d[i + 2] - d[i + 4], d[i + 6] - d[i]); };
    // The other two pairs give x^4 + q1 x^2 + q0.
    const auto pair = [&](float a, float q0, float q1, Vec* rows) BRINK_INLINE_LAMBDA {
      point_pair(fma(splat(q0), d[2], fma(splat(q1), d[4], d[6])), a, fma(splat(q0), d[1], fma(splat(q1), d[3], d[5])),
                 rows);
    };
    v[0] = whole(0);
    pair(1, 1, -4.25F, v + 1);
    pair(2, 0.25F, -1.25F, v + 3);
    pair(0.5F, 4, -5, v + 5);
    if constexpr (kPoints == 8) v[7] = whole(1);
  }
}

template <int kPoints>
HWY_INLINE void from_points(const Vec (&m)[kPoints], Vec (&y)[kTile]) {
  const Vec sum_1 = m[1] + m[2];
  const Vec difference_1 = m[1] - m[2];
  const Vec sum_2 = m[3] + m[4];
  const Vec difference_2 = m[3] - m[4];
  y[0] = m[0] + sum_1 + sum_2;
  y[1] = fma(splat(2), difference_2, difference_1);
  y[2] = fma(splat(4), sum_2, sum_1);
  y[3] = fma(splat(8), difference_2, difference_1);
  if constexpr (kPoints > 6) {
    const Vec sum = m[5] + m[6];
    const Vec difference = m[5] - m[6];
    y[0] = y[0] + sum;
    y[1] = fma(splat(0.5F), difference, y[1]);
    y[2] = fma(splat(0.25F), sum, y[2]);
    y[3] = fma(splat(0.125F), difference, y[3]);
  }
  if constexpr (kPoints % 2 == 0) y[3] = y[3] + m[kPoints - 1];
}

template <int kPoints>
void input_1d(int64_t channels, Rows<const float> input, TileGrid tiles, Rows<float> points, int64_t point_step) {
  for (int64_t line = 0; line < tiles.lines; ++line) {
    for (int64_t x = 0; x < tiles.width; ++x) {
      float* row = points.at(line, x);
      const float* first = input.at(line * kTile, x);
      for_vectors(channels, [&](int64_t channel, int64_t count) BRINK_INLINE_LAMBDA {
        Vec d[kPoints];
        Vec v[kPoints];
        BRINK_UNROLL
        for (int i = 0; i < kPoints; ++i) d[i] = load(first + i * input.line_step + channel, count);
        to_points(d, v);
        BRINK_UNROLL
        for (int i = 0; i < kPoints; ++i) store(v[i], row + i * point_step + channel);
      });
    }
  }
}

template <int kPoints>
void output_1d(Isa isa, int64_t channels, TileGrid tiles, const Winograd1dResults& results) {
  const Winograd1dResults r = results;  // The stores below could alias the original.
  const float* row = r.points.data;
  for (int64_t line = 0; line < tiles.lines; ++line) {
    for (int64_t x = 0; x < tiles.width; ++x, row += r.points.step) {
      float* first = r.output.at(line * kTile, x);
      const float* added = r.residual.data != nullptr ? r.residual.at(line * kTile, x) : nullptr;
      for_vectors(channels, [&](int64_t channel, int64_t count) BRINK_INLINE_LAMBDA {
        Vec m[kPoints];
        Vec y[kTile];
        BRINK_UNROLL
        for (int i = 0; i < kPoints; ++i) m[i] = load(row + i * r.points.line_step + channel);
        from_points(m, y);
        BRINK_UNROLL
        for (Vec& value : y) value = value + load(r.biases + channel);
        if (added != nullptr) {
          BRINK_UNROLL
          for (int i = 0; i < kTile; ++i) y[i] = y[i] + load(added + i * r.residual.line_step + channel, count);
        }
        activate_if_cheap(r.activation, y);
        BRINK_UNROLL
        for (int i = 0; i < kTile; ++i) store(y[i], first + i * r.output.line_step + channel, count);
      });
      if (!r.activation.is_cheap())
        activate(isa, r.activation, first, r.output.line_step, first, r.output.line_step, kTile, channels);
    }
  }
}

void transform_1d_input(const Winograd1d& problem, Rows<const float> input, TileGrid tiles, Rows<float> points,
                        int64_t point_step) {
  constexpr std::array kKernels{input_1d<6>, input_1d<7>, input_1d<8>};
  kKernels[problem.points() - 6](problem.input_channels, input, tiles, points, point_step);
}

void transform_1d_output(Isa isa, const Winograd1d& problem, TileGrid tiles, const Winograd1dResults& results) {
  constexpr std::array kKernels{output_1d<6>, output_1d<7>, output_1d<8>};
  kKernels[problem.points() - 6](isa, problem.output_channels, tiles, results);
}

void check_lines_1d(const Winograd1d& problem, const float* guard, Rows<const float> input, TileGrid tiles,
                    bool* is_direct) {
  // No pixel of a tile may have a lower magnitude under this part of another's upper one. The error then stays
  // under about 1e-5 of a result's terms. Three taps have the fewest terms, and the points without 1/2 the largest
  // error.
  const float least_part = problem.points() == 6 ? 1.0F / 4 : 1.0F / 8;
  // Between these, neither the transforms, the products nor the squares overflow, or lose digits to underflow.
  constexpr float kLeastPixel = 1e-15F;
  constexpr float kMostPixel = 1e18F;
  const int64_t channels = problem.input_channels;
  const int64_t span = problem.span();
  const int64_t lines = (tiles.lines - 1) * kTile + span;
  // By line, the extremes over its pixels. Errors of different channels add up as squares do.
  std::array<float, Winograd1d::kMostTileLines * kTile + Winograd1d::kMostTaps> least;
  std::array<float, least.size()> most_squared;
  for (int64_t line = 0; line < lines; ++line) {
    least[line] = kInfinity;
    most_squared[line] = 0;
    for (int64_t x = 0; x < tiles.width; ++x) {
      Vec lower = zero();
      Vec squares = zero();
      const float* pixel = input.at(line, x);
      for_vectors(channels, [&](int64_t channel, int64_t count) BRINK_INLINE_LAMBDA {
        const Vec magnitude = hn::Abs(load(pixel + channel, count));
        const Vec upper = magnitude * load(guard + channel, count);
        squares = fma(upper, upper, squares);
        lower = fma(magnitude, load(guard + channels + channel, count), lower);
      });
      const float sum = sum_of_lanes(lower);
      least[line] = sum <= kMostPixel ? std::min(least[line], sum) : 0;  // A NaN gives 0 too.
      most_squared[line] = std::max(most_squared[line], sum_of_lanes(squares));
    }
  }
  for (int64_t first = 0; first + span <= lines; first += kTile) {
    float lower = kInfinity;
    float squared = 0;
    for (int64_t line = first; line < first + span; ++line) {
      lower = std::min(lower, least[line]);
      squared = std::max(squared, most_squared[line]);
    }
    *is_direct++ = lower < kLeastPixel || lower * lower < squared * least_part * least_part;
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {
namespace {

/// What each of a part's taps adds to the weight of a point.
std::vector<double> tap_factors(int64_t points, int64_t point) {
  constexpr std::array kRoots{0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5};
  const int64_t finite = points == 6 ? 5 : 7;
  std::vector<double> factors(points - 3);
  if (point == finite) {
    factors.back() = 1;
    return factors;
  }
  double factor = 1;
  for (int64_t other = 0; other < finite; ++other) factor /= other == point ? 1 : kRoots[point] - kRoots[other];
  for (double& each : factors) each = std::exchange(factor, factor * kRoots[point]);
  return factors;
}

float weight_1d(const Winograd1d& problem, const UnpackedMatrix& direct, int64_t tap, int64_t channel, int64_t column) {
  return direct.data[direct.offsets[tap * problem.input_channels + channel] + column * direct.column_step];
}

/// The size of a filter without the few input channels that may dominate it, since those could be empty.
double bulk_1d(std::span<const double> by_channel) {
  double bulk = std::reduce(by_channel.begin(), by_channel.end());
  for (int round = 0; round < 3; ++round) {
    const double most = 4 * std::exchange(bulk, 0) / static_cast<double>(by_channel.size());
    for (const double size : by_channel) bulk += std::min(size, most);
  }
  return bulk;
}

}  // namespace

int64_t winograd_1d_weights_size(Isa isa, const Winograd1d& problem) {
  const Panels panels(isa, problem.output_channels);
  return problem.points() * panels.packed_size(problem.parts() * problem.input_channels) + panels.padded_columns();
}

void winograd_1d_weights(Isa isa, const Winograd1d& problem, const UnpackedMatrix& direct, float* transformed) {
  const int64_t columns = problem.output_channels;
  const int64_t depth = problem.parts() * problem.input_channels;
  const Panels panels(isa, columns);
  std::vector<std::int32_t> offsets(depth);
  std::iota(offsets.begin(), offsets.end(), 0);
  std::vector<float> matrix(columns * depth);
  for (int64_t point = 0; point < problem.points(); ++point, transformed += panels.packed_size(depth)) {
    const std::vector<double> factors = tap_factors(problem.points(), point);
    float* weight = matrix.data();
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t part = 0; part < problem.parts(); ++part) {
        const int64_t first = part * Winograd1d::kTile;
        const int64_t count = part + 1 < problem.parts() ? Winograd1d::kTile : problem.taps - first;
        for (int64_t channel = 0; channel < problem.input_channels; ++channel) {
          double sum = 0;
          for (int64_t tap = 0; tap < count; ++tap)
            sum += factors[tap] * weight_1d(problem, direct, first + tap, channel, column);
          *weight++ = static_cast<float>(sum);
        }
      }
    }
    pack_panels(isa, {matrix.data(), offsets, columns, depth}, transformed);
  }
  std::fill_n(transformed, panels.padded_columns(), 0.0F);
  if (direct.bias != nullptr) std::copy_n(direct.bias, columns, transformed);
}

bool make_winograd_1d_guard(const Winograd1d& problem, const UnpackedMatrix& direct, std::span<float> guard) {
  const int64_t channels = problem.input_channels;
  // The floor lets no channel hide a value that would overflow.
  std::vector<double> upper(channels, 1.0 / 256 / static_cast<double>(channels));
  std::vector<double> lower(channels, 1);
  std::vector<double> sizes(channels);
  for (int64_t column = 0; column < problem.output_channels; ++column) {
    std::ranges::fill(sizes, 0);
    for (int64_t k = 0; k < problem.taps * channels; ++k)
      sizes[k % channels] += std::abs(weight_1d(problem, direct, k / channels, k % channels, column));
    const double whole = std::reduce(sizes.begin(), sizes.end());
    if (whole == 0) continue;
    const double bulk = bulk_1d(sizes);
    if (!(bulk >= 1e-12 && whole <= 1e9)) return false;
    for (int64_t channel = 0; channel < channels; ++channel) {
      upper[channel] = std::max(upper[channel], sizes[channel] / bulk);
      lower[channel] = std::min(lower[channel], sizes[channel] / bulk);
    }
  }
  const double sure = std::reduce(lower.begin(), lower.end());
  if (sure < 1.0 / 32) return false;
  // Where all the terms have one sign, the errors of many channels no longer cancel.
  const double coherence = std::sqrt(std::max(1.0, static_cast<double>(channels) / 64));
  for (int64_t channel = 0; channel < channels; ++channel) {
    guard[channel] = static_cast<float>(upper[channel] * coherence);
    guard[channels + channel] = static_cast<float>(lower[channel] / sure);
  }
  return true;
}

void winograd_1d_input(Isa isa, const Winograd1d& problem, Rows<const float> input, TileGrid tiles, Rows<float> points,
                       int64_t point_step) {
  BRINK_DISPATCH(isa, transform_1d_input)(problem, input, tiles, points, point_step);
}

void winograd_1d_output(Isa isa, const Winograd1d& problem, TileGrid tiles, const Winograd1dResults& results) {
  BRINK_DISPATCH(isa, transform_1d_output)(isa, problem, tiles, results);
}

void find_direct_lines(Isa isa, const Winograd1d& problem, const float* guard, Rows<const float> input, TileGrid tiles,
                       bool* is_direct) {
  BRINK_DISPATCH(isa, check_lines_1d)(problem, guard, input, tiles, is_direct);
}

}  // namespace brink::kernels
#endif
