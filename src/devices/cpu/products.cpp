#include "devices/cpu/products.h"

#include <utility>

#include "base/whole_numbers.h"
#include "devices/cpu/lower.h"
#include "kernels/depthwise.h"
#include "kernels/pack.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

namespace brink::cpu {
namespace {

bool has_whole_column(const Lowering& l, const Matrices& matrices) {
  for (int64_t i = 0; i < turns(matrices.loops); ++i) {
    const float* first = l.floats_of(matrices.source) + offsets_at(matrices.loops, i)[0];
    for (int64_t column = 0; column < matrices.columns; ++column, first += matrices.column_step) {
      if (has_whole_weights(std::ssize(matrices.offsets), [&](int64_t k) { return first[matrices.offsets[k]]; }))
        return true;
    }
  }
  return false;
}

/// Whether kernels::paired_gemm() should be faster for so many rows at a time, and can take the weights.
bool pays_to_pair(const Lowering& l, const Matrices& matrices, int64_t rows) {
  const kernels::Pairing pairing{l.isa(), std::ssize(matrices.offsets), matrices.columns};
  // With few rows the time goes to reading the weights.
  return l.traits().has_spare_adders && l.isa() >= kernels::Isa::avx2 && rows >= 24 && pairing.depth >= 48 &&
         pairing.relative_time() < 0.93 && l.is_constant(matrices.source) &&
         (!matrices.bias.address || l.is_constant(matrices.bias)) &&
         kernels::can_pair_weights(l.tensor_of(matrices.source).values<float>()) && !has_whole_column(l, matrices);
}

/// Turns a matrix that is packed for kernels::gemm() into one for kernels::paired_gemm(), in the room for that.
void pair_in_place(const kernels::Pairing& pairing, float* matrix) {
  const std::vector<float> panels(matrix,
                                  matrix + kernels::Panels(pairing.isa, pairing.columns).packed_size(pairing.depth));
  kernels::pack_pairs(pairing, panels.data(), matrix);
}

int64_t matrix_size(const Lowering& l, const Matrices& matrices) {
  const int64_t depth = std::ssize(matrices.offsets);
  return matrices.paired ? kernels::Pairing{l.isa(), depth, matrices.columns}.packed_size()
                         : packed_size(l, depth, matrices.columns);
}

/// A copy of a packed matrix, made in every run, with each row times its factor.
Address with_scaled_rows(Lowering& l, Address packed, Address factors, int64_t depth, int64_t columns) {
  const kernels::Panels panels(l.isa(), columns);
  const Address scaled = l.scratch(panels.packed_size(depth)).address;
  l.emit("", {packed, factors, scaled}, [=, isa = l.isa()](const Frame& frame) {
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

}  // namespace

View with_last_axes_swapped(View view) {
  std::swap(view.shape[view.rank() - 2], view.shape.back());
  std::swap(view.strides[view.rank() - 2], view.strides.back());
  return view;
}

bool is_tuned_product(const Graph& graph, const Node& node) {
  const bool is_matrix_product = node.op.is<ops::MatMul>() && graph.shape(node.inputs[1]).rank() >= 2;
  return (is_matrix_product || node.op.is<ops::Conv>() || node.op.is<ops::ConvTranspose>()) &&
         has_float_work(graph, node);
}

std::int32_t table_offset(int64_t offset) {
  if (offset < INT32_MIN || offset > INT32_MAX) {
    throw Unsupported(
        "the CPU device cannot reach {} elements within one window\n  hint: use smaller inputs, or -d REFERENCE",
        offset);
  }
  return static_cast<std::int32_t>(offset);
}

OffsetTable strided_offsets(int64_t count, int64_t step) {
  OffsetTable offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = table_offset(i * step);
  return offsets;
}

int64_t packed_size(const Lowering& l, int64_t depth, int64_t columns) {
  return kernels::Panels(l.isa(), columns).packed_size(depth);
}

View pack_matrices(Lowering& l, Matrices matrices) {
  const int64_t size = matrix_size(l, matrices);
  const int64_t count = turns(matrices.loops);
  std::string key = format("pack {} {} {} {} {} ", matrices.depthwise, matrices.paired, matrices.columns,
                           matrices.column_step, count);
  key.append(reinterpret_cast<const char*>(matrices.offsets.data()), matrices.offsets.size() * sizeof(std::int32_t));
  const std::vector<View> sources{matrices.source, matrices.bias};
  return l.prepared(key, sources, ElementType::f32, checked_multiply(size, count),
                    [m = std::move(matrices), isa = l.isa(), size, count](auto from, std::byte* target) {
                      const auto* bias = reinterpret_cast<const float*>(from[1]);
                      for (int64_t i = 0; i < count; ++i) {
                        const Offsets at = offsets_at(m.loops, i);
                        const kernels::UnpackedMatrix matrix{reinterpret_cast<const float*>(from[0]) + at[0], m.offsets,
                                                             m.columns, m.column_step,
                                                             bias != nullptr ? bias + at[1] : nullptr};
                        float* packed = reinterpret_cast<float*>(target) + i * size;
                        (m.depthwise ? kernels::pack_depthwise : kernels::pack_panels)(isa, matrix, packed);
                        if (m.paired) pair_in_place({isa, std::ssize(m.offsets), m.columns}, packed);
                      }
                    });
}

ProductSchedule::ProductSchedule(const Lowering& l, Loops loops, int64_t columns, int64_t panels, int64_t row_cycles,
                                 bool prepares_rows)
    : panels_(panels) {
  // Loops that keep the weights go innermost, where the kernel takes two of them as its rows.
  const auto moves_weights = [](const Loop& loop) { return loop.steps[Product::kWeights] != 0; };
  std::stable_partition(loops.begin(), loops.end(), moves_weights);
  matrices_ = merged(loops);
  for (Loop* loop : {&row, &line}) {
    if (!matrices_.empty() && !moves_weights(matrices_.back())) *loop = take_innermost(matrices_);
  }

  const int64_t matrices = turns(matrices_);
  const int64_t rows = row.size * line.size;
  // Under four rows, reading the weights takes longer than the arithmetic.
  int64_t tasks = l.tasks_for(matrices * std::max<int64_t>(rows, 4) * row_cycles);
  if (prepares_rows && rows < 96 * tasks) tasks = std::min(tasks, l.threads());
  // Each task reads all of what is not divided, so the larger of the input and the weights is.
  const int64_t parts = ceil_div(tasks, matrices);
  const bool by_rows = rows >= columns || panels < parts || (prepares_rows && rows >= 72 * parts);
  row_parts_ = by_rows ? std::clamp<int64_t>(rows / 12, 1, parts) : 1;
  panel_parts_ = std::min(panels, parts / row_parts_);
  pieces_ = matrices * row_parts_ * panel_parts_;
  tasks_ = std::min(tasks, pieces_);
}

void emit_product(Lowering& l, std::string_view kernel, Product product) {
  using enum Product::Operand;
  const int64_t depth = std::ssize(product.offsets);
  const int64_t run = kernels::longest_run(product.offsets);
  const kernels::Pairing pairing{l.isa(), depth, product.columns};
  const int64_t panels = product.depthwise ? 1
                         : product.paired  ? pairing.panels()
                                           : kernels::Panels(l.isa(), product.columns).count();
  const ProductSchedule schedule(l, product.loops, product.columns, panels,
                                 (depth + 4) * ceil_div(product.columns, kernels::lanes(l.isa())) / 2, product.paired);
  const int64_t scratch_floats = pairing.scratch_size(schedule.row.size * schedule.line.size);
  const Address scratch = product.paired ? l.scratch(scratch_floats * l.threads()).address : Address{};
  std::optional<LineAction> lines = std::exchange(product.lines, std::nullopt);
  const auto p = std::make_shared<const Product>(std::move(product));
  const auto multiply = [=, isa = l.isa()](const Frame& frame, const Offsets& at, const Loop& line, const Loop& row,
                                           Range rows, Range some_panels, int thread) {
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
    if (p->paired)
      return kernels::paired_gemm(isa, gemm, rows, some_panels, frame.at(scratch) + thread * scratch_floats);
    p->depthwise ? kernels::depthwise_taps(isa, gemm, rows) : kernels::gemm(isa, gemm, rows, some_panels);
  };
  l.emit(l.tuned(format("{}{}", kernel, p->paired ? "_paired" : "")),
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
  l.allow_bands(std::move(*lines), {p->weights, p->residual});
}

void pack_and_multiply(Lowering& l, std::string_view kernel, Matrices matrices, Product product) {
  const ProductSchedule schedule(l, product.loops, product.columns, 1, 1);
  product.paired = matrices.paired = !product.depthwise && !matrices.row_scale &&
                                     kernels::can_pair_inputs(product.offsets) &&
                                     pays_to_pair(l, matrices, schedule.row.size * schedule.line.size);
  const int64_t size = matrix_size(l, matrices);
  for (Loop& loop : product.loops) loop.steps[Product::kWeights] *= size;
  const Address row_scale = matrices.row_scale;
  product.weights = pack_matrices(l, std::move(matrices)).address;
  if (row_scale)
    product.weights = with_scaled_rows(l, product.weights, row_scale, std::ssize(product.offsets), product.columns);
  emit_product(l, kernel, std::move(product));
}

}  // namespace brink::cpu
