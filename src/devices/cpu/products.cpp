#include "devices/cpu/products.h"

#include "devices/cpu/lower.h"
#include "kernels/depthwise.h"
#include "kernels/pack.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace brink::cpu {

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
  const int64_t size = packed_size(l, std::ssize(matrices.offsets), matrices.columns);
  const int64_t count = turns(matrices.loops);
  std::string key = format("pack {} {} {} {} ", matrices.depthwise, matrices.columns, matrices.column_step, count);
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
                        (m.depthwise ? kernels::pack_depthwise : kernels::pack_panels)(
                            isa, matrix, reinterpret_cast<float*>(target) + i * size);
                      }
                    });
}

void emit_product(Lowering& l, std::string_view kernel, Product product) {
  using enum Product::Operand;
  // Loops that keep the weights go innermost, where the kernel takes two of them as its rows.
  std::stable_partition(product.loops.begin(), product.loops.end(),
                        [](const Loop& loop) { return loop.steps[kWeights] != 0; });
  product.loops = merged(product.loops);
  const auto take_rows = [&] {
    return !product.loops.empty() && product.loops.back().steps[kWeights] == 0 ? take_innermost(product.loops) : Loop{};
  };
  const Loop row = take_rows();
  const Loop line = take_rows();

  const int64_t matrices = turns(product.loops);
  const int64_t rows = row.size * line.size;
  const int64_t depth = std::ssize(product.offsets);
  const int64_t panels = product.depthwise ? 1 : kernels::Panels(l.isa(), product.columns).count();
  const int64_t vectors = ceil_div(product.columns, kernels::lanes(l.isa()));
  // Under four rows, reading the weights takes longer than the arithmetic.
  const int64_t tasks = l.tasks_for(matrices * std::max<int64_t>(rows, 4) * (depth + 4) * vectors / 2);
  // Each task reads all of what is not divided, so the larger of the input and the weights is.
  const int64_t parts = ceil_div(tasks, matrices);
  const bool by_rows = rows >= product.columns || panels < parts;
  const int64_t row_parts = by_rows ? std::clamp<int64_t>(rows / 12, 1, parts) : 1;
  const int64_t panel_parts = std::min(panels, parts / row_parts);
  const int64_t pieces = matrices * row_parts * panel_parts;

  const std::vector<Address> touched{product.input, product.weights, product.output, product.residual};
  l.emit(l.tuned(kernel), touched,
         [=, p = std::move(product), isa = l.isa(), tasks = std::min(tasks, pieces)](const Frame& frame) {
           const auto run = [&](const Offsets& at, Range some_rows, Range some_panels) {
             const kernels::Gemm gemm{
                 .input = {frame.at(p.input) + at[kInput], row.steps[kInput], line.steps[kInput]},
                 .offsets = p.offsets.data(),
                 .depth = depth,
                 .weights = frame.at(p.weights) + at[kWeights],
                 .columns = p.columns,
                 .output = {frame.at(p.output) + at[kOutput], row.steps[kOutput], line.steps[kOutput]},
                 .residual = {p.residual ? frame.at(p.residual) + at[kResidual] : nullptr, row.steps[kResidual],
                              line.steps[kResidual]},
                 .width = row.size,
                 .activation = p.activation};
             p.depthwise ? kernels::depthwise_taps(isa, gemm, some_rows)
                         : kernels::gemm(isa, gemm, some_rows, some_panels);
           };
           if (pieces == 1) return run({}, {0, rows}, {0, panels});
           frame.pool.run(tasks, [&](int64_t task, int) {
             const Range share = Range{0, pieces}.part(task, tasks);
             for (int64_t piece = share.begin; piece < share.end; ++piece) {
               run(offsets_at(p.loops, piece / (row_parts * panel_parts)),
                   Range{0, rows}.part(piece / panel_parts % row_parts, row_parts),
                   Range{0, panels}.part(piece % panel_parts, panel_parts));
             }
           });
         });
}

}  // namespace brink::cpu
