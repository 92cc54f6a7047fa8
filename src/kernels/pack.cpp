#include "kernels/pack.h"

#include <optional>

#include "kernels/copy.h"

namespace brink::kernels {
namespace {

/// How many taps there are, if the rows go by tap and then by channel while the source goes by channel and then by tap.
/// A transposed matrix has one.
std::optional<int64_t> interleaving(std::span<const std::int32_t> offsets) {
  if (offsets.size() < 4) return std::nullopt;
  const int64_t taps = int64_t{offsets[1]} - offsets[0];
  if (taps < 1 || std::ssize(offsets) % taps != 0) return std::nullopt;
  const int64_t channels = std::ssize(offsets) / taps;
  for (int64_t tap = 0, k = 0; tap < taps; ++tap) {
    for (int64_t channel = 0; channel < channels; ++channel, ++k) {
      if (offsets[k] != offsets[0] + channel * taps + tap) return std::nullopt;
    }
  }
  return taps;
}

/// Returns the end of what it wrote.
float* pack_columns(const UnpackedMatrix& matrix, int64_t first, int64_t width, float* packed) {
  const int64_t real = std::min(width, matrix.columns - first);
  const int64_t step = matrix.column_step;
  const int64_t depth = std::ssize(matrix.offsets);
  std::fill_n(packed, real < width ? (depth + 1) * width : width, 0.0F);
  if (matrix.bias != nullptr) std::copy_n(matrix.bias + first, real, packed);
  packed += width;
  const auto transpose = [&](int64_t offset, float* to, int64_t rows, int64_t row_step) {
    copy_plane(reinterpret_cast<const std::byte*>(matrix.data + offset + first * step),
               reinterpret_cast<std::byte*>(to), sizeof(float), {rows, 1, row_step}, {real, step, 1});
  };
  const std::optional<int64_t> taps = step == 1 ? std::nullopt : interleaving(matrix.offsets);
  if (taps == 1) {
    transpose(matrix.offsets[0], packed, depth, width);
  } else if (taps) {
    for (int64_t channel = 0; channel < depth / *taps; ++channel)
      transpose(matrix.offsets[channel], packed + channel * width, *taps, depth / *taps * width);
  } else {
    for (int64_t k = 0; k < depth; ++k) transpose(matrix.offsets[k], packed + k * width, 1, width);
  }
  return packed + depth * width;
}

}  // namespace

void pack_panels(Isa isa, const UnpackedMatrix& matrix, float* packed) {
  const Panels panels(isa, matrix.columns);
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    packed = pack_columns(matrix, panels.first_column(panel), panels.width(panel), packed);
  }
}

void pack_panel(const Panels& panels, int64_t panel, const UnpackedMatrix& matrix, float* packed) {
  pack_columns(matrix, panels.first_column(panel), panels.width(panel), packed);
}

void unpack_column(const Panels& panels, int64_t depth, const float* packed, int64_t column, float* output) {
  const int64_t panel = panels.panel_of(column);
  const int64_t width = panels.width(panel);
  const float* first = packed + panels.first_column(panel) * depth + column + width;
  for (int64_t k = 0; k < depth; ++k) output[k] = first[k * width];
}

void pack_depthwise(Isa isa, const UnpackedMatrix& matrix, float* packed) {
  for (int64_t first = 0; first < matrix.columns; first += lanes(isa)) {
    packed = pack_columns(matrix, first, lanes(isa), packed);
  }
}

}  // namespace brink::kernels
