#pragma once

#include <algorithm>
#include <span>

#include "kernels/isa.h"

namespace brink::kernels {

/// How gemm() divides the columns of a matrix into panels, each as wide as a tile of accumulators. A packed panel is
/// one row of biases and then its `depth` rows, in the order in which they are read.
class Panels {
 public:
  // With 16 registers a tile is 6 x 2 vectors, or 4 x 3 for an odd one out; with 32 it is up to 6 x 4.
  Panels(int64_t lanes, bool wide, int64_t columns)
      : Panels(lanes, (columns + lanes - 1) / lanes, wide ? 4 : 2, wide) {}
  Panels(Isa isa, int64_t columns) : Panels(lanes(isa), has_32_registers(isa), columns) {}
  static Panels at_most(int64_t vectors, int64_t lanes, int64_t columns) {
    return {lanes, (columns + lanes - 1) / lanes, vectors, true};
  }

  int64_t count() const { return count_; }
  int64_t vectors(int64_t panel) const { return narrow_ + (panel < wider_panels_ ? 1 : 0); }
  int64_t width(int64_t panel) const { return vectors(panel) * lanes_; }
  int64_t first_column(int64_t panel) const { return (narrow_ * panel + std::min(panel, wider_panels_)) * lanes_; }
  int64_t panel_of(int64_t column) const {
    const int64_t vector = column / lanes_;
    return vector < wider_panels_ * (narrow_ + 1) ? vector / (narrow_ + 1) : (vector - wider_panels_) / narrow_;
  }
  int64_t padded_columns() const { return vectors_ * lanes_; }
  /// Floats in the packed matrix.
  int64_t packed_size(int64_t depth) const { return padded_columns() * (depth + 1); }

 private:
  Panels(int64_t lanes, int64_t vectors, int64_t usual, bool is_most)
      : lanes_(lanes),
        vectors_(vectors),
        count_(std::max<int64_t>(1, (vectors + (is_most ? usual - 1 : 0)) / usual)),
        narrow_(vectors_ / count_),
        wider_panels_(vectors_ - narrow_ * count_) {}

  int64_t lanes_;
  int64_t vectors_;
  int64_t count_;
  int64_t narrow_;
  int64_t wider_panels_;
};

/// A matrix in any layout: element (k, column) is data[offsets[k] + column * column_step].
struct UnpackedMatrix {
  const float* data = nullptr;
  std::span<const std::int32_t> offsets;
  int64_t columns = 0;
  int64_t column_step = 0;
  /// One for each column, or null.
  const float* bias = nullptr;
};

/// Lays the matrix out for gemm().
void pack_panels(Isa isa, const UnpackedMatrix& matrix, float* packed);
/// One of those panels alone.
void pack_panel(const Panels& panels, int64_t panel, const UnpackedMatrix& matrix, float* packed);
/// The weights of one column of what pack_panels() made.
void unpack_column(const Panels& panels, int64_t depth, const float* packed, int64_t column, float* output);
/// Lays it out for the depthwise kernels, with a column for each channel: for each vector of channels, the biases and
/// then the taps. It takes as many floats as the panels do.
void pack_depthwise(Isa isa, const UnpackedMatrix& matrix, float* packed);

}  // namespace brink::kernels
