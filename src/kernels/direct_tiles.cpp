#include "kernels/direct_tiles.h"

#include <algorithm>
#include <array>
#include <span>

#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/pack.h"

namespace brink::kernels {
namespace {

struct Pixel {
  int64_t y;
  int64_t x;
};

/// Lays the pixels' windows out as the columns of a packed matrix without biases.
void pack_windows(const DirectTiles& p, const Panels& panels, std::span<const Pixel> pixels, float* packed) {
  const Window2d& window = p.problem.window;
  const int64_t channels = p.problem.input_channels;
  std::fill_n(packed, panels.packed_size(9 * channels), 0.0F);
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    const int64_t first = panels.first_column(panel);
    const int64_t width = panels.width(panel);
    for (int64_t column = 0; column < std::min(width, std::ssize(pixels) - first); ++column) {
      const Pixel pixel = pixels[first + column];
      const Range down = window.y.taps_inside(pixel.y);
      const Range across = window.x.taps_inside(pixel.x);
      for (int64_t y = down.begin; y < down.end; ++y) {
        for (int64_t x = across.begin; x < across.end; ++x) {
          const float* from = p.input.at(window.y.origin(pixel.y) + y, window.x.origin(pixel.x) + x);
          float* to = packed + first * (9 * channels + 1) + (1 + 3 * y + x) * width + column;
          for (int64_t channel = 0; channel < channels; ++channel) to[channel * 9 * width] = from[channel];
        }
      }
    }
  }
}

void compute_pixels(const DirectTiles& p, Isa isa, std::span<const Pixel> pixels, float* scratch) {
  const int64_t depth = 9 * p.problem.input_channels;
  const int64_t filters = p.problem.output_channels;
  const Panels panels(isa, std::ssize(pixels));
  float* sums = scratch + DirectTiles::kPixels * (depth + 1);
  pack_windows(p, panels, pixels, scratch);
  const Gemm product{.input = {p.weights, depth},
                     .offsets = p.offsets,
                     .depth = depth,
                     .run = depth,
                     .weights = scratch,
                     .columns = panels.padded_columns(),
                     .output = {sums, DirectTiles::kPixels},
                     .width = filters};
  gemm(isa, product, {0, filters}, {0, panels.count()});
  for (const auto [y, x] : pixels) {
    const float* added = p.residual.data != nullptr ? p.residual.at(y, x) : nullptr;
    float* to = p.output.at(y, x);
    for (int64_t filter = 0; filter < filters; ++filter) {
      const float sum = sums[filter * DirectTiles::kPixels] + (p.bias != nullptr ? p.bias[filter] : 0);
      to[filter] = added != nullptr ? sum + added[filter] : sum;
    }
    activate(isa, p.activation, to, 0, to, 0, 1, filters);
    ++sums;
  }
}

}  // namespace

int64_t DirectTiles::scratch_size(const Winograd& problem) {
  return kPixels * (9 * problem.input_channels + 1 + problem.output_channels);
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
