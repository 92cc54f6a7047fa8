#include "kernels/winograd.h"

#include <algorithm>
#include <vector>
#include "kernels/elementwise.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

// The one-dimensional transforms, for the interpolation points 0, 1, -1 and infinity, and with 2 and -2 as well.

HWY_INLINE void transform_weights(const Vec (&g)[3], Vec (&u)[4]) {
  const Vec outer = (g[0] + g[2]) * splat(0.5F);
  u[0] = g[0];
  u[1] = fma(g[1], splat(0.5F), outer);
  u[2] = fma(g[1], splat(-0.5F), outer);
  u[3] = g[2];
}

HWY_INLINE void transform_weights(const Vec (&g)[3], Vec (&u)[6]) {
  const Vec outer = g[0] + g[2];
  const Vec even = fma(g[2], splat(4), g[0]);
  const Vec odd = g[1] + g[1];
  u[0] = g[0];
  u[1] = (outer + g[1]) * splat(-1.0F / 6);
  u[2] = (outer - g[1]) * splat(-1.0F / 6);
  u[3] = (even + odd) * splat(1.0F / 24);
  u[4] = (even - odd) * splat(1.0F / 24);
  u[5] = g[2];
}

HWY_INLINE void transform_input(const Vec (&d)[4], Vec (&v)[4]) {
  v[0] = d[0] - d[2];
  v[1] = d[1] + d[2];
  v[2] = d[2] - d[1];
  v[3] = d[3] - d[1];
}

HWY_INLINE void transform_input(const Vec (&d)[6], Vec (&v)[6]) {
  const Vec four = splat(4);
  const Vec two = splat(2);
  const Vec even_1 = hn::NegMulAdd(four, d[2], d[4]);
  const Vec odd_1 = hn::NegMulAdd(four, d[1], d[3]);
  const Vec even_2 = d[4] - d[2];
  const Vec odd_2 = d[3] - d[1];
  v[0] = fma(splat(0.25F), even_2, d[0] - d[2]);
  v[1] = even_1 + odd_1;
  v[2] = even_1 - odd_1;
  v[3] = fma(two, odd_2, even_2);
  v[4] = hn::NegMulAdd(two, odd_2, even_2);
  v[5] = hn::NegMulAdd(four, odd_2, d[5] - d[3]);
}

HWY_INLINE void transform_output(const Vec (&m)[4], Vec (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] + m[3];
}

HWY_INLINE void transform_output(const Vec (&m)[6], Vec (&y)[4]) {
  const Vec sum_1 = m[1] + m[2];
  const Vec difference_1 = m[1] - m[2];
  const Vec sum_2 = m[3] + m[4];
  const Vec difference_2 = m[3] - m[4];
  y[0] = m[0] + sum_1 + sum_2;
  y[1] = fma(splat(2), difference_2, difference_1);
  y[2] = fma(splat(4), sum_2, sum_1);
  y[3] = fma(splat(8), difference_2, difference_1) + m[5];
}

/// Applies `transform` down the columns that read(y, x) gives, then along the lines, which go to write(y, line).
template <int kFrom, int kTo, class Transform, class Read, class Write>
HWY_INLINE void transform_2d(const Transform& transform, const Read& read, const Write& write) {
  Vec half[kTo][kFrom];
  BRINK_UNROLL
  for (int x = 0; x < kFrom; ++x) {
    Vec column[kFrom];
    Vec result[kTo];
    BRINK_UNROLL
    for (int y = 0; y < kFrom; ++y) column[y] = read(y, x);
    transform(column, result);
    BRINK_UNROLL
    for (int y = 0; y < kTo; ++y) half[y][x] = result[y];
  }
  BRINK_UNROLL
  for (int y = 0; y < kTo; ++y) {
    Vec line[kTo];
    transform(half[y], line);
    write(y, line);
  }
}

/// Returns `pointer` and moves it on. Hiding its history stops the compiler from keeping 36 offsets, and spilling them.
template <class Float>
HWY_INLINE Float* take(Float*& pointer, int64_t step) {
  Float* const current = pointer;
  pointer += step;
  asm("" : "+r"(pointer));
  return current;
}

template <int kTile>
void weights_of(const Winograd& problem, const UnpackedMatrix& direct, float* transformed) {
  constexpr int kSide = kTile + 2;
  const Panels panels(kLanes, kHas32Registers, problem.output_channels);
  const int64_t depth = problem.input_channels;
  const int64_t point_step = panels.packed_size(depth);
  std::vector<float> packed(panels.width(0) * (9 * depth + 1));
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    const int64_t width = panels.width(panel);
    pack_panel(panels, panel, direct, packed.data());
    const float* from = packed.data();
    float* to = transformed + panels.first_column(panel) * (depth + 1);
    for (int64_t matrix = 0; matrix < problem.matrices(); ++matrix) std::fill_n(to + matrix * point_step, width, 0.0F);
    std::copy_n(from, width, to + (kSide + 1) * point_step);
    std::copy_n(from, width, to + problem.matrix_of_tap(4) * point_step);
    for (const int tap : {1, 3, 4, 5, 7})
      std::copy_n(from + (1 + tap * depth) * width, depth * width,
                  to + problem.matrix_of_tap(tap) * point_step + width);
    for (int64_t i = width; i < (depth + 1) * width; i += kLanes) {
      float* point = to + i;
      transform_2d<3, kSide>([](const auto& g, auto& u) BRINK_INLINE_LAMBDA { transform_weights(g, u); },
                             [&](int y, int x)
                                 BRINK_INLINE_LAMBDA { return load(from + i + (y * 3 + x) * depth * width); },
                             [&](int, const Vec(&line)[kSide]) BRINK_INLINE_LAMBDA {
                               BRINK_UNROLL
                               for (const Vec value : line) store(value, take(point, point_step));
                             });
    }
  }
}

/// The part of a tile's square that lies inside the image.
struct Inside {
  Range lines;
  Range pixels;

  bool has(int y, int x) const { return y >= lines.begin && y < lines.end && x >= pixels.begin && x < pixels.end; }
};

/// kWhole: every pixel is inside, and every vector is full.
template <int kTile, bool kWhole>
HWY_NOINLINE void input_tile(Rows<const float> corner, Inside inside, Range channels, float* points,
                             int64_t point_step) {
  constexpr int kSide = kTile + 2;
  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    const float* column = corner.data + channel;
    const float* pixel = nullptr;
    float* point = points + channel;
    transform_2d<kSide, kSide>(
        [](const auto& d, auto& v) BRINK_INLINE_LAMBDA { transform_input(d, v); },
        [&](int y, int x) BRINK_INLINE_LAMBDA {
          if (y == 0) pixel = take(column, corner.step);
          const float* from = take(pixel, corner.line_step);
          return kWhole ? load(from) : inside.has(y, x) ? load(from, channels.end - channel) : zero();
        },
        [&](int, const Vec(&line)[kSide]) BRINK_INLINE_LAMBDA {
          BRINK_UNROLL
          for (const Vec value : line) store(value, take(point, point_step));
        });
  }
}

template <int kTile>
void input_of(const Winograd& problem, Rows<const float> input, Range tiles, Rows<float> points) {
  const Window2d& window = problem.window;
  const int64_t channels = problem.input_channels;
  const int64_t across = problem.tiles_across();
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const int64_t top = window.y.origin(tile / across * kTile);
    const int64_t left = window.x.origin(tile % across * kTile);
    const Inside inside{{-top, window.y.input - top}, {-left, window.x.input - left}};
    const Rows<const float> corner{input.at(top, left), input.step, input.line_step};
    const int64_t whole = inside.has(0, 0) && inside.has(kTile + 1, kTile + 1) ? channels / kLanes * kLanes : 0;
    float* row = points.at(0, tile - tiles.begin);
    if (whole > 0) input_tile<kTile, true>(corner, inside, {0, whole}, row, points.line_step);
    if (whole < channels) input_tile<kTile, false>(corner, inside, {whole, channels}, row, points.line_step);
  }
}

template <int kTile, bool kWhole>
HWY_NOINLINE void output_tile(const float* points, int64_t point_step, Inside inside, Range channels,
                              Rows<const float> residual, Activation activation, Rows<float> corner) {
  constexpr int kSide = kTile + 2;
  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    const int64_t count = kWhole ? kLanes : channels.end - channel;
    const float* column = points + channel;
    const float* point = nullptr;
    transform_2d<kSide, kTile>([](const auto& m, auto& y) BRINK_INLINE_LAMBDA { transform_output(m, y); },
                               [&](int y, int) BRINK_INLINE_LAMBDA {
                                 if (y == 0) point = take(column, point_step);
                                 return load(take(point, kSide * point_step));
                               },
                               [&](int y, Vec(&line)[kTile]) BRINK_INLINE_LAMBDA {
                                 if (residual.data != nullptr) {
                                   BRINK_UNROLL
                                   for (int x = 0; x < kTile; ++x) {
                                     if (kWhole || inside.has(y, x))
                                       line[x] = line[x] + load(residual.at(y, x) + channel, count);
                                   }
                                 }
                                 activate_if_cheap(activation, line);
                                 float* pixel = corner.at(y, 0) + channel;
                                 BRINK_UNROLL
                                 for (int x = 0; x < kTile; ++x) {
                                   float* to = take(pixel, corner.step);
                                   if (kWhole || inside.has(y, x)) store(line[x], to, count);
                                 }
                               });
  }
}

template <int kTile>
void output_of(Isa isa, const Winograd& problem, Rows<const float> points, Range tiles, Rows<const float> residual,
               const Activation& activation, Rows<float> output) {
  const int64_t channels = problem.output_channels;
  const int64_t across = problem.tiles_across();
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const int64_t top = tile / across * kTile;
    const int64_t left = tile % across * kTile;
    const Inside inside{{0, std::min<int64_t>(kTile, problem.window.y.output - top)},
                        {0, std::min<int64_t>(kTile, problem.window.x.output - left)}};
    const Rows<float> corner{output.at(top, left), output.step, output.line_step};
    const Rows<const float> added{residual.data != nullptr ? residual.at(top, left) : nullptr, residual.step,
                                  residual.line_step};
    const int64_t whole = inside.has(kTile - 1, kTile - 1) ? channels / kLanes * kLanes : 0;
    const float* row = points.at(0, tile - tiles.begin);
    if (whole > 0) output_tile<kTile, true>(row, points.line_step, inside, {0, whole}, added, activation, corner);
    if (whole < channels)
      output_tile<kTile, false>(row, points.line_step, inside, {whole, channels}, added, activation, corner);
    if (activation.is_cheap()) continue;
    for (int64_t y = 0; y < inside.lines.end; ++y) {
      activate(isa, activation, corner.at(y, 0), corner.step, corner.at(y, 0), corner.step, inside.pixels.end,
               channels);
    }
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void winograd_weights(Isa isa, const Winograd& problem, const UnpackedMatrix& direct, float* transformed) {
  const auto kernel = problem.tile == 4 ? BRINK_DISPATCH(isa, weights_of<4>) : BRINK_DISPATCH(isa, weights_of<2>);
  kernel(problem, direct, transformed);
}

void winograd_input(Isa isa, const Winograd& problem, Rows<const float> input, Range tiles, Rows<float> points) {
  const auto kernel = problem.tile == 4 ? BRINK_DISPATCH(isa, input_of<4>) : BRINK_DISPATCH(isa, input_of<2>);
  kernel(problem, input, tiles, points);
}

void winograd_output(Isa isa, const Winograd& problem, Rows<const float> points, Range tiles,
                     Rows<const float> residual, const Activation& activation, Rows<float> output) {
  const auto kernel = problem.tile == 4 ? BRINK_DISPATCH(isa, output_of<4>) : BRINK_DISPATCH(isa, output_of<2>);
  kernel(isa, problem, points, tiles, residual, activation, output);
}

}  // namespace brink::kernels
#endif
