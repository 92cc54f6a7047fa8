#include "execute/cpu/products.h"

#include <utility>

#include "base/errors.h"
#include "base/whole_numbers.h"
#include "execute/cpu/bind.h"
#include "execute/cpu/narrow_weights.h"
#include "kernels/depthwise.h"
#include "kernels/pack.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

namespace brink::cpu {
namespace {

/// Turns a matrix that is packed for kernels::gemm() into one for kernels::paired_gemm(), in the room for that.
void pair_in_place(const kernels::Pairing& pairing, float* matrix) {
  const std::vector<float> panels(matrix,
                                  matrix + kernels::Panels(pairing.isa, pairing.columns).packed_size(pairing.depth));
  kernels::pack_pairs(pairing, panels.data(), matrix);
}

int64_t matrix_size(kernels::Isa isa, bool paired, int64_t depth, int64_t columns) {
  return paired ? kernels::Pairing{isa, depth, columns}.packed_size() : packed_size(isa, depth, columns);
}

}  // namespace

View with_last_axes_swapped(View view) {
  std::swap(view.shape[view.rank() - 2], view.shape.back());
  std::swap(view.strides[view.rank() - 2], view.strides.back());
  return view;
}

std::int32_t table_offset(int64_t offset) {
  if (offset < INT32_MIN || offset > INT32_MAX) {
    throw Unsupported("the CPU device cannot reach {} elements within one window\n  hint: use smaller inputs, or {}",
                      offset, Remedy{Remedy::device, {"REFERENCE"}});
  }
  return static_cast<std::int32_t>(offset);
}

OffsetTable strided_offsets(int64_t count, int64_t step) {
  if (count > 1) table_offset(checked_multiply(count - 1, step));
  OffsetTable offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = static_cast<std::int32_t>(i * step);
  return offsets;
}

int64_t packed_size(kernels::Isa isa, int64_t depth, int64_t columns) {
  return kernels::Panels(isa, columns).packed_size(depth);
}

bool has_whole_column(const Preparer& preparer, const Matrices& matrices) {
  for (int64_t i = 0; i < iterations(matrices.loops); ++i) {
    const float* first = preparer.floats_of(matrices.source) + offsets_at(matrices.loops, i)[0];
    for (int64_t column = 0; column < matrices.columns; ++column, first += matrices.column_step) {
      if (has_whole_weights(std::ssize(matrices.offsets), [&](int64_t k) { return first[matrices.offsets[k]]; }))
        return true;
    }
  }
  return false;
}

bool pays_to_pair(const Preparer& preparer, const Matrices& matrices, int64_t rows) {
  const kernels::Pairing pairing{preparer.isa(), std::ssize(matrices.offsets), matrices.columns};
  // With few rows the time goes to reading the weights.
  return preparer.traits.has_spare_adders && preparer.isa() >= kernels::Isa::avx2 && rows >= 24 &&
         pairing.depth >= 48 && pairing.relative_time() < 0.93 &&
         kernels::can_pair_weights(preparer.tensor_of(matrices.source).values<float>()) &&
         !has_whole_column(preparer, matrices);
}

PackJob packing_of(kernels::Isa isa, Matrices matrices) {
  const int64_t size = matrix_size(isa, matrices.paired, std::ssize(matrices.offsets), matrices.columns);
  const int64_t count = iterations(matrices.loops);
  PackJob job{matrices.source.address, matrices.bias.address, ElementType::f32, checked_multiply(size, count)};
  job.pack = [m = std::move(matrices), isa, size, count](const std::byte* source, const std::byte* biases,
                                                         std::byte* target) {
    const auto* bias = reinterpret_cast<const float*>(biases);
    for (int64_t i = 0; i < count; ++i) {
      const Offsets at = offsets_at(m.loops, i);
      const kernels::UnpackedMatrix matrix{reinterpret_cast<const float*>(source) + at[0], m.offsets, m.columns,
                                           m.column_step, bias != nullptr ? bias + at[1] : nullptr};
      float* packed = reinterpret_cast<float*>(target) + i * size;
      (m.depthwise ? kernels::pack_depthwise : kernels::pack_panels)(isa, matrix, packed);
      if (m.paired) pair_in_place({isa, std::ssize(m.offsets), m.columns}, packed);
    }
  };
  return job;
}

std::string form_of(const Matrices& matrices) {
  return format("{} {} {} {} {}", matrices.depthwise, matrices.paired, matrices.columns, matrices.column_step,
                iterations(matrices.loops)) +
         form_of_list(matrices.offsets);
}

void add_matrices(Preparer& preparer, Matrices matrices, bool keeps_narrow, PreparedWeights& prepared) {
  prepared.paired.resize(prepared.matrices.size());
  prepared.paired.push_back(matrices.paired);
  if (keeps_narrow && add_narrow_matrices(preparer, matrices, prepared)) return;
  const std::string form = "floats " + form_of(matrices);
  prepared.matrices.push_back(preparer.pack(packing_of(preparer.isa(), std::move(matrices)), form));
}

void charge_for_weights(CpuBinder& binder) {
  if (binder.prepared() != nullptr) binder.work().bytes -= static_cast<double>(binder.prepared()->saved_bytes);
}

Address with_scaled_rows(CpuBinder& binder, Address packed, Address factors, int64_t depth, int64_t columns) {
  const kernels::Panels panels(binder.isa(), columns);
  const Address scaled = binder.scratch(panels.packed_size(depth)).address;
  binder.emit("", {packed, factors, scaled}, [=, isa = binder.isa()](const Frame& frame) {
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const int64_t width = panels.width(panel);
      const float* from = frame.at(packed) + panels.first_column(panel) * (depth + 1);
      float* to = frame.at(scaled) + panels.first_column(panel) * (depth + 1);
      std::copy_n(from, width, to);
      kernels::binary(isa, {kernels::Arithmetic::mul,
                            {from + width, width},
                            {frame.at(factors), 1, true},
                            to + width,
                            width,
                            depth,
                            width});
    }
  });
  return scaled;
}

ProductSchedule::ProductSchedule(const CpuBinder& binder, Loops loops, int64_t columns, int64_t panels,
                                 int64_t row_cycles, bool prepares_rows)
    : panels_(panels) {
  // Loops that keep the weights go innermost, where the kernel takes two of them as its rows.
  const auto moves_weights = [](const Loop& loop) { return loop.steps[Product::kWeights] != 0; };
  move_to_front(loops, moves_weights);
  matrices_ = merged(loops);
  for (Loop* loop : {&row, &line}) {
    if (!matrices_.empty() && !moves_weights(matrices_.back())) *loop = take_innermost(matrices_);
  }

  const int64_t matrices = iterations(matrices_);
  const int64_t rows = row.size * line.size;
  // Under four rows, reading the weights takes longer than the arithmetic.
  int64_t tasks = binder.tasks_for(matrices * std::max<int64_t>(rows, 4) * row_cycles);
  if (prepares_rows && rows < 96 * tasks) tasks = std::min(tasks, binder.threads());
  // Each task reads all of what is not divided, so the larger of the input and the weights is.
  const int64_t parts = ceil_div(tasks, matrices);
  const bool by_rows = rows >= columns || panels < parts || (prepares_rows && rows >= 72 * parts);
  row_parts_ = by_rows ? std::clamp<int64_t>(rows / 12, 1, parts) : 1;
  panel_parts_ = std::min(panels, parts / row_parts_);
  pieces_ = matrices * row_parts_ * panel_parts_;
  tasks_ = std::min(tasks, pieces_);
}

void emit_product(CpuBinder& binder, const Label& kernel, Product product) {
  using enum Product::Operand;
  const int64_t depth = std::ssize(product.offsets);
  const int64_t run = kernels::longest_run(product.offsets);
  const kernels::Pairing pairing{binder.isa(), depth, product.columns};
  const int64_t panels = product.depthwise ? 1
                         : product.paired  ? pairing.panels()
                                           : kernels::Panels(binder.isa(), product.columns).count();
  const ProductSchedule schedule(binder, product.loops, product.columns, panels,
                                 (depth + 4) * ceil_div(product.columns, kernels::lanes(binder.isa())) / 2,
                                 product.paired);
  const int64_t scratch_floats = pairing.scratch_size(schedule.row.size * schedule.line.size);
  const Address scratch = product.paired ? binder.scratch(scratch_floats * binder.threads()).address : Address{};
  std::optional<LineAction> lines = std::exchange(product.lines, std::nullopt);
  const auto p = std::allocate_shared<const Product>(PoolAllocator<Product>(), std::move(product));
  const auto multiply = [=, isa = binder.isa()](const Frame& frame, const Offsets& at, const Loop& line,
                                                const Loop& row, Range rows, Range some_panels, int thread) {
    const kernels::Gemm gemm{.input = {frame.at(p->input) + at[kInput], row.steps[kInput], line.steps[kInput]},
                             .offsets = p->offsets.data(),
                             .depth = depth,
                             .run = run,
                             .weights = frame.at(p->weights) + at[kWeights],
                             .columns = p->columns,
                             .output = {frame.at(p->output) + at[kOutput], row.steps[kOutput], line.steps[kOutput]},
                             .residual = {p->residual ? frame.at(p->residual) + at[kResidual] : nullptr,
                                          row.steps[kResidual], line.steps[kResidual]},
                             .width = row.size,
                             .activation = p->activation};
    if (p->narrow) return kernels::narrow_gemm(*p->narrow, gemm, rows, some_panels);
    if (p->paired)
      return kernels::paired_gemm(isa, gemm, rows, some_panels, frame.at(scratch) + thread * scratch_floats);
    p->depthwise ? kernels::depthwise_taps(isa, gemm, rows) : kernels::gemm(isa, gemm, rows, some_panels);
  };
  binder.emit(binder.tuned(Label(kernel, p->paired ? "_paired" : narrow_suffix(p->narrow))),
              {p->input, p->weights, p->output, p->residual, scratch}, [=](const Frame& frame) {
                schedule.run(frame.pool, [&](const Offsets& at, Range rows, Range some_panels, int thread) {
                  multiply(frame, at, schedule.line, schedule.row, rows, some_panels, thread);
                });
              });
  if (!lines) return;
  lines->run = [=, images = Loops{p->loops[0]}](const Frame& frame, int64_t image, Range some, int thread) {
    const int64_t width = p->loops[2].size;
    multiply(frame, offsets_at(images, image), p->loops[1], p->loops[2], {some.begin * width, some.end * width},
             {0, panels}, thread);
  };
  binder.allow_bands(std::move(*lines), {p->weights, p->residual});
}

void multiply_by_matrices(CpuBinder& binder, const Label& kernel, Product product) {
  const int64_t size = product.narrow
                           ? product.narrow->packed_size()
                           : matrix_size(binder.isa(), product.paired, std::ssize(product.offsets), product.columns);
  for (Loop& loop : product.loops) loop.steps[Product::kWeights] *= size;
  emit_product(binder, kernel, std::move(product));
}

}  // namespace brink::cpu
