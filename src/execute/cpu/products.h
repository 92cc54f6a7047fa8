#pragma once

#include "execute/binding/loops.h"
#include "execute/cpu/binder.h"
#include "kernels/activation.h"

// What matrix products and convolutions share.
namespace brink::cpu {

using OffsetTable = PooledVector<std::int32_t>;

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
};

/// Packs the matrices one after the other.
PackJob packing_of(kernels::Isa isa, Matrices matrices);
/// The same for constants, now. They are added to `prepared`, and stay narrow if they are and `keeps_narrow`.
void add_matrices(Preparer& preparer, Matrices matrices, bool keeps_narrow, PreparedWeights& prepared);
/// Has the counters charge the step for its prepared weights as they are held, and not as floats.
void charge_for_weights(CpuBinder& binder);
/// Tells the matrices from any others in their source.
std::string form_of(const Matrices& matrices);
/// The floats that one matrix takes, unless it is paired.
int64_t packed_size(kernels::Isa isa, int64_t depth, int64_t columns);
/// Whether some column of the constant matrices has_whole_weights().
bool has_whole_column(const Preparer& preparer, const Matrices& matrices);
/// Whether kernels::paired_gemm() should be faster for so many rows at a time, and can take the constant matrices.
bool pays_to_pair(const Preparer& preparer, const Matrices& matrices, int64_t rows);

/// Calls of kernels::gemm() or its kin, or of kernels::depthwise_taps().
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
  std::optional<kernels::NarrowMatrix> narrow = {};
  /// For a product that can run in bands, without its `run`. The first three loops are over images, lines and pixels.
  std::optional<LineAction> lines = {};
};

void emit_product(CpuBinder& binder, const Label& kernel, Product product);
/// The same, for a product whose steps for the weights count whole matrices.
void multiply_by_matrices(CpuBinder& binder, const Label& kernel, Product product);
/// A copy of a packed matrix, made in every run, with each row times its factor.
Address with_scaled_rows(CpuBinder& binder, Address packed, Address factors, int64_t depth, int64_t columns);

/// Shares the rows, panels and matrices of a product among threads.
class ProductSchedule {
 public:
  /// `row_cycles` is about what one row of one matrix takes. A kernel that `prepares_rows` does that work again in each
  /// piece of a row, so it gets few of those.
  ProductSchedule(const CpuBinder& binder, Loops loops, int64_t columns, int64_t panels, int64_t row_cycles,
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
