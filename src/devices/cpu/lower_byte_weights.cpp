#include "devices/cpu/products.h"
#include "kernels/byte_weights.h"
#include "kernels/elementwise.h"

namespace brink::cpu {

bool emit_with_byte_weights(Lowering& l, const Matrices& matrices, const Product& product) {
  // A matrix that stays in the L1 cache is quicker as floats.
  constexpr int64_t kLeastElements = 16384;
  const kernels::ByteMatrix bytes{l.isa(), std::ssize(matrices.offsets), matrices.columns};
  const bool is_constant = l.is_constant(matrices.source) && (!matrices.bias.address || l.is_constant(matrices.bias));
  if (!is_constant || turns(product.loops) != 1 || bytes.depth * bytes.columns < kLeastElements ||
      product.offsets != strided_offsets(bytes.depth, 1)) {
    return false;
  }
  const auto unpacked = [&](const std::byte* source, const std::byte* bias) {
    return kernels::UnpackedMatrix{reinterpret_cast<const float*>(source), matrices.offsets, matrices.columns,
                                   matrices.column_step, reinterpret_cast<const float*>(bias)};
  };
  // Prepared and named like weights, so that the plans for other input shapes find them.
  const View steps =
      l.prepared("byte steps", {matrices.source}, ElementType::f32, bytes.columns, [&](auto from, std::byte* target) {
        kernels::find_byte_steps(unpacked(from[0], nullptr), reinterpret_cast<float*>(target));
      });
  const std::span<const float> step_values = l.tensor_of(steps).values<float>();
  if (step_values[0] == 0) return false;
  const Address weights =
      l.prepared("byte weights", {matrices.source, matrices.bias}, ElementType::f32,
                 bytes.blocks() * bytes.block_floats(),
                 [&](auto from, std::byte* target) {
                   bytes.pack(unpacked(from[0], from[1]), step_values, reinterpret_cast<float*>(target));
                 })
          .address;

  const Range blocks{0, bytes.blocks()};
  const int64_t parts = std::min(blocks.size(), l.tasks_for(blocks.size() * bytes.depth * 4));
  l.emit(l.tuned("gemv_byte_weights"), {product.input, steps.address, weights, product.residual, product.output},
         [=, from = product.input, added = product.residual, to = product.output,
          activation = product.activation](const Frame& frame) {
           frame.pool.run(parts, [&](int64_t part, int) {
             bytes.multiply(frame.at(from), frame.at(weights), frame.at(added), frame.at(to), blocks.part(part, parts));
           });
           if (activation.kind != kernels::Activation::Kind::none)
             kernels::activate(bytes.isa, activation, frame.at(to), 0, frame.at(to), 0, 1, bytes.columns);
         });
  // What it reads of the weights is a quarter of their size in the graph.
  l.current_step().bytes -= 3.0 * static_cast<double>(bytes.depth * bytes.columns);
  return true;
}

}  // namespace brink::cpu
