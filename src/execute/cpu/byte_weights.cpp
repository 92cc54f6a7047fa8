#include "kernels/byte_weights.h"

#include "execute/cpu/products.h"
#include "kernels/elementwise.h"

namespace brink::cpu {

Tensor pack_as_bytes(Preparer& preparer, const Matrices& matrices) {
  // A matrix that stays in the L1 cache is quicker as floats.
  constexpr int64_t kLeastElements = 16384;
  const kernels::ByteMatrix bytes{preparer.isa(), std::ssize(matrices.offsets), matrices.columns};
  if (bytes.depth * bytes.columns < kLeastElements) return {};
  kernels::UnpackedMatrix matrix{preparer.floats_of(matrices.source), matrices.offsets, matrices.columns,
                                 matrices.column_step};
  std::vector<float> steps(bytes.columns);
  kernels::find_byte_steps(matrix, steps.data());
  if (steps[0] == 0) return {};
  matrix.bias = preparer.floats_of(matrices.bias);
  const auto pack = [&](const std::byte*, const std::byte*, std::byte* target) {
    bytes.pack(matrix, steps, reinterpret_cast<float*>(target));
  };
  return preparer.pack(
      {matrices.source.address, matrices.bias.address, ElementType::f32, bytes.blocks() * bytes.block_floats(), pack},
      "bytes " + form_of(matrices));
}

void multiply_by_bytes(CpuBinder& binder, const Product& product) {
  const kernels::ByteMatrix bytes{binder.isa(), std::ssize(product.offsets), product.columns};
  const Range blocks{0, bytes.blocks()};
  const int64_t parts = std::min(blocks.size(), binder.tasks_for(blocks.size() * bytes.depth * 4));
  binder.emit(binder.tuned("gemv_byte_weights"), {product.input, product.weights, product.residual, product.output},
              [=, from = product.input, weights = product.weights, added = product.residual, to = product.output,
               activation = product.activation](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  bytes.multiply(frame.at(from), frame.at(weights), frame.at(added), frame.at(to),
                                 blocks.part(part, parts));
                });
                if (activation.kind != kernels::Activation::Kind::none)
                  kernels::activate(bytes.isa, activation, frame.at(to), 0, frame.at(to), 0, 1, bytes.columns);
              });
  // What it reads of the weights is a quarter of their size in the graph.
  binder.work().bytes -= 3.0 * static_cast<double>(bytes.depth * bytes.columns);
}

}  // namespace brink::cpu
