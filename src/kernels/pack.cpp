#include "kernels/pack.h"

namespace brink::kernels {
namespace {

/// Returns the end of what it wrote.
float* pack_columns(const UnpackedMatrix& matrix, int64_t first, int64_t width, float* packed) {
  const int64_t real = std::min(width, matrix.columns - first);
  const int64_t step = matrix.column_step;
  std::fill_n(packed, width, 0.0F);
  if (matrix.bias != nullptr) std::copy_n(matrix.bias + first, real, packed);
  packed += width;
  for (const std::int32_t offset : matrix.offsets) {
    const float* row = matrix.data + offset + first * step;
    if (step == 1) {
      std::copy_n(row, real, packed);
    } else {
      for (int64_t column = 0; column < real; ++column) packed[column] = row[column * step];
    }
    std::fill(packed + real, packed + width, 0.0F);
    packed += width;
  }
  return packed;
}

}  // namespace

void pack_panels(Isa isa, const UnpackedMatrix& matrix, float* packed) {
  const Panels panels(isa, matrix.columns);
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    packed = pack_columns(matrix, panels.first_column(panel), panels.width(panel), packed);
  }
}

void pack_depthwise(Isa isa, const UnpackedMatrix& matrix, float* packed) {
  for (int64_t first = 0; first < matrix.columns; first += lanes(isa)) {
    packed = pack_columns(matrix, first, lanes(isa), packed);
  }
}

}  // namespace brink::kernels
