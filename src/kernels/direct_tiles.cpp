#include "kernels/direct_tiles.h"

#include <algorithm>
#include <array>
#include <span>

#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/pack.h"

namespace brink::kernels {
namespace {

/// The pixels that share one pass over the weights.
constexpr int64_t kPixels = 48;

struct Pixel {
  int64_t y;
  int64_t x;
};

void compute_pixels(const DirectTiles& p, Isa isa, std::span<const Pixel> pixels, float* scratch) {
  const Window2d& window = p.problem.window;
  const int64_t channels = p.problem.input_channels;
  const int64_t filters = p.problem.output_channels;
  const Panels panels(isa, filters);
  const Rows<float> sums{scratch + kPixels * channels, filters};
  for (int tap = 0; tap < 9; ++tap) {
    float* row = scratch;
    for (const Pixel pixel : pixels) {
      const int64_t y = window.y.origin(pixel.y) + tap / 3;
      const int64_t x = window.x.origin(pixel.x) + tap % 3;
      const bool is_inside = y >= 0 && y < window.y.input && x >= 0 && x < window.x.input;
      row = is_inside ? std::copy_n(p.input.at(y, x), channels, row) : std::fill_n(row, channels, 0.0F);
    }
    const Gemm product{.input = {scratch, channels},
                       .offsets = p.offsets,
                       .depth = channels,
                       .run = channels,
                       .weights = p.weights + p.problem.matrix_of_tap(tap) * panels.packed_size(channels),
                       .columns = filters,
                       .output = sums,
                       .residual = {tap > 0 ? sums.data : nullptr, sums.step},
                       .width = std::ssize(pixels)};
    gemm(isa, product, {0, product.width}, {0, panels.count()});
  }
  float* row = sums.data;
  for (const auto [y, x] : pixels) {
    if (p.residual.data != nullptr) binary(isa, {Arithmetic::add, {row}, {p.residual.at(y, x)}, row, 0, 1, filters});
    activate(isa, p.activation, row, 0, p.output.at(y, x), 0, 1, filters);
    row += sums.step;
  }
}

}  // namespace

int64_t DirectTiles::scratch_size(const Winograd& problem) {
  return kPixels * (problem.input_channels + problem.output_channels);
}

void DirectTiles::run(Isa isa, Range tiles, const bool* chosen, float* scratch) const {
  std::array<Pixel, kPixels> pixels{};
  size_t count = 0;
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    if (!chosen[tile - tiles.begin]) continue;
    const int64_t top = tile / problem.tiles_across() * problem.tile;
    const int64_t left = tile % problem.tiles_across() * problem.tile;
    for (int64_t y = top; y < std::min(top + problem.tile, problem.window.y.output); ++y) {
      for (int64_t x = left; x < std::min(left + problem.tile, problem.window.x.output); ++x) {
        pixels[count++] = {y, x};
        if (count < pixels.size()) continue;
        compute_pixels(*this, isa, pixels, scratch);
        count = 0;
      }
    }
  }
  if (count > 0) compute_pixels(*this, isa, std::span(pixels).first(count), scratch);
}

}  // namespace brink::kernels
