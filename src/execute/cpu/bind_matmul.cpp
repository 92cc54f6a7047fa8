#include "execute/cpu/bind.h"
#include "execute/cpu/block_weights.h"
#include "execute/cpu/integer/coverage.h"
#include "execute/cpu/integer/products.h"
#include "ops/layers/matmul.h"

namespace brink::cpu {
namespace {

/// The view with an axis of one element before its last.
View with_one_row(View view) {
  view.shape.insert(view.shape.end() - 1, 1);
  view.strides.insert(view.strides.end() - 1, 0);
  return view;
}

/// Null unless the step is a product that a kernel takes.
const ops::MatMul* tuned_matmul(FactTable facts, const Step& step) {
  const auto* op = ops::unwrapped(step.node().op).as<ops::MatMul>();
  return op != nullptr && (is_tuned_product(facts, step.node()) || is_integer_product(facts, step.node())) ? op
                                                                                                           : nullptr;
}

ValueId bias_of(const Step& step) { return step.node().op.is<ops::Quantized>() ? step.input(2) : step.bias; }

Matrices matrices_of(const ops::MatMul& op, View b, View bias) {
  if (op.transpose_b) b = with_last_axes_swapped(std::move(b));
  return {.source = b,
          .offsets = strided_offsets(b.shape[b.rank() - 2], b.strides[b.rank() - 2]),
          .columns = b.shape.back(),
          .column_step = b.strides.back(),
          .bias = std::move(bias),
          .loops = loops_over({&b}, row_major(b.rank() - 2))};
}

/// The rows that each matrix is sure to multiply. An open size may be 1, as it is for a decoder's token.
int64_t least_rows(const Shape& result, const Matrices& matrices) {
  int64_t rows = 1;
  for (size_t axis = 0; result.is_ranked() && axis + 1 < result.rank(); ++axis)
    rows *= result[axis].known().value_or(1);
  return rows / iterations(matrices.loops);
}

}  // namespace

PreparedWeights prepare_matmul(Preparer& preparer, const Step& step) {
  const ops::MatMul* op = tuned_matmul(preparer.block, step);
  if (op == nullptr || !preparer.are_constant({step.input(1), bias_of(step)})) return {};
  Matrices matrices = matrices_of(*op, preparer.view(step.input(1)), preparer.view(bias_of(step)));
  preparer.release(step.input(1));
  const Shape& result = preparer.block.fact(step.result()).type.shape;
  const int64_t rows = least_rows(result, matrices);
  preparer.may_have_one_row = rows == 1;
  if (step.node().op.is<ops::Quantized>()) {
    const IntegerProduct integer(preparer.block, step.node(), preparer.traits.isa, false);
    const int64_t depth = std::ssize(matrices.offsets);
    return {{integer.pack(preparer, integer.in_words(std::move(matrices), depth), kernels::PackedFor::gemm)}};
  }
  if (PreparedWeights blocks = prepare_block_product(preparer, step, *op); blocks.blocks) return blocks;
  matrices.paired = pays_to_pair(preparer, matrices, rows);
  PreparedWeights prepared;
  add_matrices(preparer, std::move(matrices), preparer.keeps_narrow(result.is_static() ? rows : 1), prepared);
  return prepared;
}

bool bind_matmul(CpuBinder& binder, const Step& step) {
  const ops::MatMul* op = tuned_matmul(binder, step);
  if (op == nullptr) return false;
  const PreparedWeights* prepared = binder.prepared();
  if (prepared != nullptr && prepared->blocks) {
    bind_block_product(binder, step, *prepared);
    return true;
  }
  const size_t result_rank = binder.rank(step.result());
  const Order order = row_major(result_rank);
  const bool needs_rows = prepared != nullptr && prepared->needs_rows();
  View a = binder.view(step.input(0), row_major(binder.rank(step.input(0))), needs_rows ? Packing::rows : Packing::any);
  const int64_t depth = a.shape.back();
  View residual = binder.view(step.addends.empty() ? ValueId{} : step.addends[0], order, Packing::rows);
  std::optional<IntegerProduct> integer;
  if (step.node().op.is<ops::Quantized>()) {
    integer.emplace(binder, step.node(), binder.dot_isa(), false);
    a = integer->staged(binder, a, a.shape, Ints(a.rank()), row_major(a.rank()), depth, Packing::rows);
  }

  Address weights;
  if (prepared != nullptr) {
    weights = binder.weights(prepared->matrices[0]);
  } else {
    Matrices matrices = matrices_of(*op, binder.view(step.input(1)), binder.dense_view(bias_of(step)));
    weights = binder.pack_in_each_run(
        integer ? integer->packing_of(integer->in_words(std::move(matrices), depth), kernels::PackedFor::gemm)
                : packing_of(binder.isa(), std::move(matrices)));
  }

  View y = binder.output(step.result(), order, Packing::rows);
  if (!residual.address) residual = {{}, y.type, y.shape, Ints(result_rank)};
  if (a.rank() == 1) {
    for (View* view : {&a, &y, &residual}) *view = with_one_row(*view);
  }
  // A view that counts the matrices, and whose last two axes go nowhere.
  Ints counts = binder.shape(step.input(1));
  counts.end()[-2] = counts.end()[-1] = 1;
  const View matrices = View::dense({}, {}, counts, row_major(counts.size())).broadcast_to(y.shape);
  const View rows = a.sliced(a.rank() - 1, 0, 1).broadcast_to(y.shape);
  Product product{.input = a.address,
                  .offsets = strided_offsets(depth, a.strides.back()),
                  .weights = weights,
                  .columns = y.shape.back(),
                  .output = y.address,
                  .residual = residual.address,
                  .loops = loops_over({&rows, &y, &residual, &matrices}, row_major(y.rank() - 1)),
                  .activation = activation_of(binder, step),
                  .paired = prepared != nullptr && prepared->is_paired(0),
                  .narrow = prepared != nullptr ? prepared->narrow_form(0) : std::nullopt};
  const char* kernel = iterations(product.loops) == 1 ? "gemv" : "gemm";
  if (integer) {
    integer->multiply(binder, kernel, std::move(product), depth);
  } else {
    multiply_by_matrices(binder, kernel, std::move(product));
    charge_for_weights(binder);
  }
  return true;
}

}  // namespace brink::cpu
