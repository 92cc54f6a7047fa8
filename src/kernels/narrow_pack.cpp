#include <algorithm>
#include <cstring>

#include "base/half.h"
#include "kernels/copy.h"
#include "kernels/narrow_panels.h"

namespace brink::kernels {
namespace {

/// Copies some rows of `count` columns. Rows that are evenly spaced in the source go as one plane.
void pack_rows(const UnpackedNarrowMatrix& source, int64_t bytes, Range rows, int64_t first, int64_t count,
               int64_t width, std::byte* to) {
  const std::int32_t* offsets = source.offsets.data();
  for (int64_t k = rows.begin, end = 0; k < rows.end; to += (end - k) * width * bytes, k = end) {
    const int64_t step = k + 1 < rows.end ? int64_t{offsets[k + 1]} - offsets[k] : 0;
    for (end = k + 1; end < rows.end && int64_t{offsets[end]} - offsets[end - 1] == step;) ++end;
    copy_plane(source.data + (offsets[k] + first * source.column_step) * bytes, to, bytes, {end - k, step, width},
               {count, source.column_step, 1});
  }
}

}  // namespace

void pack_narrow(const NarrowMatrix& matrix, const UnpackedNarrowMatrix& source, float* packed) {
  const Panels panels(matrix.isa, matrix.columns);
  const float middle = matrix.type == Narrow::u8 ? 128 : 0;
  for (int64_t index = 0; index < panels.count(); ++index) {
    const int64_t first = panels.first_column(index);
    const int64_t width = panels.width(index);
    const int64_t count = std::min(width, matrix.columns - first);
    float* panel = packed + first * matrix.column_floats();
    std::fill_n(panel, width * matrix.column_floats(), 0.0F);
    if (source.bias != nullptr) std::copy_n(source.bias + first, count, panel);

    for (int64_t k = 0, block = 0; k < matrix.depth; k += matrix.block_rows(), ++block) {
      float* scales = panel + (1 + block * matrix.block_floats()) * width;
      for (int64_t i = 0; is_scaled(matrix.type) && i < count; ++i) {
        const int64_t at = block * source.scale_block_step + (first + i) * source.scale_column_step;
        scales[i] = source.scales[at];
        if (matrix.has_zero_points)
          scales[width + i] = (source.zero_points != nullptr ? source.zero_points[at] : 0) - middle;
      }
      const Range rows{k, std::min(matrix.depth, k + matrix.block_rows())};
      float* weights = scales + matrix.parameter_rows() * width;
      pack_rows(source, bytes_of(matrix.type), rows, first, count, width, reinterpret_cast<std::byte*>(weights));
      if (matrix.type != Narrow::u8) continue;
      auto* bytes = reinterpret_cast<std::uint8_t*>(weights);
      for (int64_t i = 0, size = rows.size() * width; i < size; ++i) bytes[i] ^= 0x80;
    }
  }
}

void unpack_column(const NarrowMatrix& matrix, const float* packed, int64_t column, float* output) {
  const Panels panels(matrix.isa, matrix.columns);
  const int64_t panel = panels.panel_of(column);
  const int64_t width = panels.width(panel);
  const int64_t lane = column - panels.first_column(panel);
  for (int64_t k = 0; k < matrix.depth;) {
    const NarrowBlock block(matrix, packed + panels.first_column(panel) * matrix.column_floats(), width, k);
    const float zero_point = is_scaled(matrix.type) && matrix.has_zero_points ? block.zero_points[lane] : 0;
    for (int64_t at = lane; k < block.end; ++k, at += width) {
      if (is_scaled(matrix.type)) {
        output[k] = (static_cast<float>(static_cast<std::int8_t>(block.weights[at])) - zero_point) * block.scales[lane];
        continue;
      }
      std::uint16_t bits = 0;
      std::memcpy(&bits, block.weights + at * 2, sizeof(bits));
      output[k] = matrix.type == Narrow::f16 ? f16_to_float(bits) : bf16_to_float(bits);
    }
  }
}

}  // namespace brink::kernels
