#pragma once

#include "devices/cpu/lowering.h"
#include "kernels/activation.h"

// The part of lowering that matrix products and convolutions share.
namespace brink::cpu {

using OffsetTable = std::vector<std::int32_t>;

/// Throws Unsupported if the offset does not fit.
std::int32_t table_offset(int64_t offset);
/// 0, step, 2 * step and so on.
OffsetTable strided_offsets(int64_t count, int64_t step);

View with_last_axes_swapped(View view);

/// Matrices to pack: element (k, column) of each is at offsets[k] + column * column_step.
struct Matrices {
  View source;
  OffsetTable offsets;
  int64_t columns = 0;
  int64_t column_step = 0;
  /// Dense, or without an address.
  View bias = {};
  /// Over the matrices, with steps for the source and the bias.
  Loops loops = {};
  bool depthwise = false;
  /// For kernels::paired_gemm().
  bool paired = false;
  /// One factor for each row of a single matrix, or no address.
  Address row_scale = {};
};

/// The packed matrices, one after the other.
View pack_matrices(Lowering& l, Matrices matrices);
/// The floats that each of them takes.
int64_t packed_size(const Lowering& l, int64_t depth, int64_t columns);

/// Calls of kernels::gemm(), or of kernels::depthwise_taps().
struct Product {
  enum Operand : std::uint8_t { kInput, kOutput, kResidual, kWeights };

  Address input;
  OffsetTable offsets;
  Address weights = {};
  int64_t columns = 0;
  Address output;
  Address residual = {};
  /// Over the rows and the matrices, with a step for each Operand.
  Loops loops = {};
  kernels::Activation activation = {};
  bool depthwise = false;
  bool paired = false;
  /// For a product that can run in bands, without its `run`. The first three loops are over images, lines and pixels.
  std::optional<LineAction> lines = {};
};

/// Returns false, and emits nothing, unless it is one row times a large constant whose elements were once bytes.
bool emit_with_byte_weights(Lowering& l, const Matrices& matrices, const Product& product);
void emit_product(Lowering& l, std::string_view kernel, Product product);
/// Packs the matrices and multiplies by them. The product's steps for the weights count whole matrices.
void pack_and_multiply(Lowering& l, std::string_view kernel, Matrices matrices, Product product);

/// Shares the rows, panels and matrices of a product among threads.
class ProductSchedule {
 public:
  /// `row_cycles` is about what one row of one matrix takes. A kernel that `prepares_rows` does that work again in each
  /// piece of a row, so it gets few of those.
  ProductSchedule(const Lowering& l, Loops loops, int64_t columns, int64_t panels, int64_t row_cycles,
                  bool prepares_rows = false);

  /// The two loops that the kernel runs by itself.
  Loop row;
  Loop line;

  /// Calls kernel(offsets, rows, panels, thread) for each piece.
  template <class Kernel>
  void run(ThreadPool& pool, const Kernel& kernel) const {
    const Range rows{0, row.size * line.size};
    const Range panels{0, panels_};
    if (pieces_ == 1) return kernel(Offsets{}, rows, panels, 0);
    pool.run(tasks_, [&](int64_t task, int thread) {
      const Range share = Range{0, pieces_}.part(task, tasks_);
      for (int64_t piece = share.begin; piece < share.end; ++piece) {
        kernel(offsets_at(matrices_, piece / (row_parts_ * panel_parts_)),
               rows.part(piece / panel_parts_ % row_parts_, row_parts_),
               panels.part(piece % panel_parts_, panel_parts_), thread);
      }
    });
  }

 private:
  Loops matrices_;
  int64_t panels_;
  int64_t row_parts_;
  int64_t panel_parts_;
  int64_t pieces_;
  int64_t tasks_;
};

}  // namespace brink::cpu
