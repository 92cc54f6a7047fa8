#include "devices/cpu/lower.h"
#include "devices/cpu/products.h"
#include "ops/matmul.h"

namespace brink::cpu {
namespace {

/// The view with an axis of one element before its last.
View with_one_row(View view) {
  view.shape.insert(view.shape.end() - 1, 1);
  view.strides.insert(view.strides.end() - 1, 0);
  return view;
}

}  // namespace

bool lower_matmul(Lowering& l, const Fused& group) {
  const auto* op = group.node->op.as<ops::MatMul>();
  if (op == nullptr || !is_tuned_product(l.graph(), *group.node)) return false;

  const size_t result_rank = l.shape(group.result).size();
  const Order order = row_major(result_rank);
  View a = l.view(group.input(0));
  View b = l.view(group.input(1));
  View residual = l.view(group.residual, order, Packing::rows);
  const View bias = group.bias ? l.view(group.bias, row_major(l.shape(group.bias).size()), Packing::dense) : View();
  View y = l.output(group.result, order, Packing::rows);
  if (!group.residual) residual = {{}, y.type, y.shape, Ints(result_rank)};
  if (a.rank() == 1) {
    for (View* view : {&a, &y, &residual}) *view = with_one_row(*view);
  }
  if (op->transpose_b) {
    std::swap(b.shape[b.rank() - 2], b.shape.back());
    std::swap(b.strides[b.rank() - 2], b.strides.back());
  }
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.back();

  const Ints b_batch(b.shape.begin(), b.shape.end() - 2);
  const View packed = pack_matrices(l, {.source = b,
                                        .offsets = strided_offsets(depth, b.strides[b.rank() - 2]),
                                        .columns = columns,
                                        .column_step = b.strides.back(),
                                        .bias = bias,
                                        .loops = loops_over({&b}, row_major(b_batch.size()))});
  // A view of the packed matrices whose last two axes go nowhere.
  View weights{packed.address, packed.type, b_batch, row_major_strides(b_batch)};
  for (int64_t& stride : weights.strides) stride *= packed_size(l, depth, columns);
  weights.shape.insert(weights.shape.end(), {1, 1});
  weights.strides.insert(weights.strides.end(), {0, 0});
  weights = weights.broadcast_to(y.shape);
  const View rows = a.sliced(a.rank() - 1, 0, 1).broadcast_to(y.shape);

  const Loops loops = loops_over({&rows, &y, &residual, &weights}, row_major(y.rank() - 1));
  emit_product(l, turns(loops) == 1 ? "gemv" : "gemm",
               {.input = a.address,
                .offsets = strided_offsets(depth, a.strides.back()),
                .weights = packed.address,
                .columns = columns,
                .output = y.address,
                .residual = residual.address,
                .loops = loops,
                .activation = group.activation});
  return true;
}

}  // namespace brink::cpu
