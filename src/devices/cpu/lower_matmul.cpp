#include "devices/cpu/integer/products.h"
#include "devices/cpu/lower.h"
#include "ops/layers/matmul.h"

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
  const auto* op = ops::unwrapped(group.node->op).as<ops::MatMul>();
  const bool is_integer = is_integer_product(l.graph(), *group.node);
  if (op == nullptr || !(is_integer || is_tuned_product(l.graph(), *group.node))) return false;

  const size_t result_rank = l.shape(group.result).size();
  const Order order = row_major(result_rank);
  View a = l.view(group.input(0));
  View b = l.view(group.input(1));
  View residual = l.view(group.residual, order, Packing::rows);
  const ValueId added = is_integer ? group.input(2) : group.bias;
  const View bias = added ? l.view(added, row_major(l.shape(added).size()), Packing::dense) : View();
  std::optional<IntegerProduct> integer;
  if (is_integer) {
    a = integer.emplace(l, *group.node, false)
            .staged(l, a, a.shape, Ints(a.rank()), row_major(a.rank()), a.shape.back());
  }
  View y = l.output(group.result, order, Packing::rows);
  if (!group.residual) residual = {{}, y.type, y.shape, Ints(result_rank)};
  if (a.rank() == 1) {
    for (View* view : {&a, &y, &residual}) *view = with_one_row(*view);
  }
  if (op->transpose_b) b = with_last_axes_swapped(b);
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.back();

  const Ints b_batch(b.shape.begin(), b.shape.end() - 2);
  Matrices matrices{.source = b,
                    .offsets = strided_offsets(depth, b.strides[b.rank() - 2]),
                    .columns = columns,
                    .column_step = b.strides.back(),
                    .bias = bias,
                    .loops = loops_over({&b}, row_major(b_batch.size()))};
  // A view that counts the matrices, and whose last two axes go nowhere.
  View weights{{}, b.type, b_batch, row_major_strides(b_batch)};
  weights.shape.insert(weights.shape.end(), {1, 1});
  weights.strides.insert(weights.strides.end(), {0, 0});
  weights = weights.broadcast_to(y.shape);
  const View rows = a.sliced(a.rank() - 1, 0, 1).broadcast_to(y.shape);

  Product product{.input = a.address,
                  .offsets = strided_offsets(depth, a.strides.back()),
                  .columns = columns,
                  .output = y.address,
                  .residual = residual.address,
                  .loops = loops_over({&rows, &y, &residual, &weights}, row_major(y.rank() - 1)),
                  .activation = group.activation};
  const char* kernel = turns(product.loops) == 1 ? "gemv" : "gemm";
  if (integer) {
    integer->multiply(l, kernel, std::move(matrices), std::move(product));
  } else if (!emit_with_byte_weights(l, matrices, product)) {
    pack_and_multiply(l, kernel, std::move(matrices), std::move(product));
  }
  return true;
}

}  // namespace brink::cpu
