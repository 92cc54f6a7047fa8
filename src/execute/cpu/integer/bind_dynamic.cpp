// Dynamic quantisation, and the products of its bytes. A product's kernel gathers each row's terms for itself, so a
// convolution is one with a run of terms for each tap.
#include "base/numbers.h"
#include "execute/cpu/bind.h"
#include "execute/cpu/integer/scales.h"
#include "execute/cpu/products.h"
#include "kernels/integer/dynamic_gemm.h"
#include "kernels/integer/elementwise.h"
#include "ops/core/elements.h"
#include "ops/layers/conv.h"
#include "ops/quantized/dynamic.h"

namespace brink::cpu {
namespace {

using ops::DynamicProduct;

struct DynamicBytes {
  View levels;
  Address scale;
  /// No address for 0.
  Address zero_point;
};

/// `x` and the levels are dense, and in the same order.
void emit_dynamic_quantization(CpuBinder& binder, const Label& name, const View& x, const DynamicBytes& y) {
  const Range all{0, x.size()};
  const int64_t parts = binder.tasks_for(all.size() / 2);
  const Address ranges = binder.scratch(2 * parts).address;
  binder.emit(name, {x.address, y.levels.address, y.scale, y.zero_point, ranges},
              [=, from = x.address, to = y.levels.address, scale = y.scale, zero_point = y.zero_point,
               isa = binder.isa()](const Frame& frame) {
                float* ends = frame.at(ranges);
                frame.pool.run(parts, [&](int64_t part, int) {
                  const Range own = all.part(part, parts);
                  const auto [low, high] = kernels::extremes(isa, frame.at(from) + own.begin, own.size());
                  ends[2 * part] = low;
                  ends[2 * part + 1] = high;
                });
                const auto whole =
                    parts == 1 ? kernels::Extremes{ends[0], ends[1]} : kernels::extremes(isa, ends, 2 * parts);
                const auto chosen = ops::DynamicQuantize::parameters(whole.low, whole.high);
                *frame.at(scale) = chosen.scale;
                *frame.at<std::uint8_t>(zero_point) = chosen.zero_point;
                frame.pool.run(parts, [&](int64_t part, int) {
                  const Range own = all.part(part, parts);
                  kernels::quantize(isa,
                                    {.input = reinterpret_cast<const std::byte*>(frame.at(from) + own.begin),
                                     .output = frame.at<std::byte>(to) + own.begin,
                                     .length = own.size()},
                                    chosen.scale, rounding_of(ElementType::u8, chosen.zero_point));
                });
              });
}

void bind_dynamic_quantization(CpuBinder& binder, const Node& node) {
  const Order order = binder.view(node.inputs[0]).order();
  const View x = binder.view(node.inputs[0], order, Packing::dense);
  emit_dynamic_quantization(
      binder, binder.tuned("dynamic_quantize"), x,
      {binder.output(node.outputs[0], order, Packing::dense), binder.dense_output(node.outputs[1]).address,
       binder.dense_output(node.outputs[2]).address});
}

/// The input of a product, with its channels or the terms of its rows side by side.
DynamicBytes input_bytes(CpuBinder& binder, const Step& step, const Order& order) {
  if (step.input(DynamicProduct::kInputScale)) {
    return {binder.view(step.input(0), order, Packing::rows),
            binder.view(step.input(DynamicProduct::kInputScale)).address,
            binder.view(step.input(DynamicProduct::kInputZero)).address};
  }
  // Any dense layout can be quantised as it is, and bytes are quicker to move than floats.
  const Order own_order = binder.view(step.input(0)).order();
  const View x = binder.view(step.input(0), own_order, Packing::dense);
  DynamicBytes bytes{binder.temporary(ElementType::u8, x.shape, own_order), binder.scratch(1).address,
                     binder.temporary(ElementType::u8, {}, {}).address};
  emit_dynamic_quantization(binder, "", x, bytes);
  bytes.levels = binder.packed(bytes.levels, order, Packing::rows);
  return bytes;
}

/// Where each tap of a window lies, in row-major order.
OffsetTable tap_offsets(const Ints& kernel, const Ints& steps) {
  OffsetTable offsets;
  Ints tap(kernel.size());
  do {
    offsets.push_back(table_offset(ops::offset_of(tap, steps)));
  } while (brink::advance(tap, kernel));
  return offsets;
}

kernels::ByteMatrix byte_matrix(kernels::Isa isa, const DynamicProduct& op, const Ints& weights) {
  const int64_t columns = weights[op.op.is<ops::Conv>() ? 0 : 1];
  return {isa, product(weights) / columns, columns};
}

/// The rows that a product multiplies.
struct ByteRows {
  /// Of the first term of each, with the shape of the result but for its channels.
  View firsts;
  OffsetTable runs;
};

ByteRows windows_of(CpuBinder& binder, const ops::Conv& conv, const DynamicBytes& input, const Ints& result) {
  const ops::Window window = conv.window.with_given_pads(input.levels.shape).value();
  View x = input.levels;
  Ints before(x.rank());
  Ints padded = x.shape;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    before[axis + 2] = window.pads_before[axis];
    padded[axis + 2] = std::max(x.shape[axis + 2] + before[axis + 2],
                                (result[axis + 2] - 1) * window.strides[axis] + window.span(axis));
  }
  if (padded != x.shape || std::ranges::count(before, 0) != std::ssize(before)) {
    x = binder.temporary(x.type, padded, channels_last(x.rank()));
    copy_with_padding(binder, input.levels, x, before,
                      input.zero_point ? View{input.zero_point, x.type, {}, {}} : binder.filled(x.type, {}, 0));
  }
  Ints kernel = window.kernel;
  Ints steps(window.rank());
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    steps[axis] = x.strides[axis + 2] * window.dilations[axis];
    x = x.sliced(axis + 2, 0, result[axis + 2], window.strides[axis]);
  }
  // The taps along a line make one run, if nothing lies between them.
  if (steps.back() == x.shape[1]) kernel.back() = 1;
  return {x.sliced(1, 0, 1), tap_offsets(kernel, steps)};
}

void bind_dynamic_product(CpuBinder& binder, const Step& step, const DynamicProduct& op) {
  using enum Product::Operand;
  const auto* conv = op.op.as<ops::Conv>();
  const size_t rank = binder.rank(step.result());
  const Order order = conv != nullptr ? channels_last(rank) : row_major(rank);
  const DynamicBytes input = input_bytes(binder, step, order);
  const ByteRows rows = conv != nullptr ? windows_of(binder, *conv, input, binder.shape(step.result()))
                                        : ByteRows{input.levels.sliced(rank - 1, 0, 1), OffsetTable(1)};
  View residual = binder.view(step.addends.empty() ? ValueId{} : step.addends[0], order, Packing::rows);
  const View scales = binder.dense_view(step.input(DynamicProduct::kWeightScales));
  const Address bias = binder.dense_view(step.input(DynamicProduct::kBias)).address;
  const Address weights = binder.weights(binder.prepared()->matrices[0]);
  const View y = binder.output(step.result(), order, Packing::rows);
  if (!residual.address) residual = {{}, y.type, y.shape, Ints(rank)};

  const kernels::DynamicGemm problem{.input_type = input.levels.type,
                                     .matrix = byte_matrix(binder.dot_isa(), op, binder.shape(step.input(1))),
                                     .activation = activation_of(binder, step)};
  const kernels::ByteMatrix& matrix = problem.matrix;
  const View firsts = rows.firsts.broadcast_to(y.shape);
  const ProductSchedule schedule(binder, loops_over({&firsts, &y, &residual}, Order(order.begin(), order.end() - 1)),
                                 matrix.columns, matrix.panels(),
                                 (matrix.depth + 16) * matrix.padded_columns() / kernels::lanes(matrix.isa) / 4, true);
  const int64_t scratch_bytes = matrix.scratch_bytes(schedule.row.size * schedule.line.size);
  const Address scratch = binder.temporary(ElementType::u8, {scratch_bytes * binder.threads()}, {0}).address;
  binder.work().precision = input.levels.type;
  const char* kernel = conv != nullptr ? "conv_gemm" : y.size() == matrix.columns ? "gemv" : "gemm";
  binder.emit(Label("integer_dynamic_", kernel, "_", to_string(matrix.isa)),
              {firsts.address, input.scale, input.zero_point, weights, scales.address, bias, y.address,
               residual.address, scratch},
              [=, runs = rows.runs, x = firsts.address, scale = input.scale, zero_point = input.zero_point,
               output = y.address, addend = residual.address, weight_scales = scales.address,
               scale_count = static_cast<size_t>(scales.size())](const Frame& frame) {
                kernels::DynamicGemm whole = problem;
                whole.runs = runs;
                whole.scale = *frame.at(scale);
                if (zero_point) {
                  whole.zero_point = whole.input_type == ElementType::u8 ? int{*frame.at<std::uint8_t>(zero_point)}
                                                                         : int{*frame.at<std::int8_t>(zero_point)};
                }
                whole.weights = frame.at<std::byte>(weights);
                whole.weight_scales = {frame.at(weight_scales), scale_count};
                whole.bias = frame.at(bias);
                const Loop& row = schedule.row;
                const Loop& line = schedule.line;
                whole.width = row.size;
                schedule.run(frame.pool, [&](const Offsets& at, Range some_rows, Range panels, int thread) {
                  kernels::DynamicGemm call = whole;
                  call.input = {frame.at<std::byte>(x) + at[kInput], row.steps[kInput], line.steps[kInput]};
                  call.output = {frame.at(output) + at[kOutput], row.steps[kOutput], line.steps[kOutput]};
                  if (addend)
                    call.residual = {frame.at(addend) + at[kResidual], row.steps[kResidual], line.steps[kResidual]};
                  kernels::dynamic_gemm(call, some_rows, panels, frame.at<std::byte>(scratch) + thread * scratch_bytes);
                });
              });
}

}  // namespace

PreparedWeights prepare_dynamic(Preparer& preparer, const Step& step) {
  const auto* op = step.node().op.as<DynamicProduct>();
  if (op == nullptr) return {};
  const View weights = preparer.view(step.input(DynamicProduct::kWeights));
  const View zero_points = preparer.view(step.input(DynamicProduct::kWeightZeros));
  const kernels::ByteMatrix matrix = byte_matrix(preparer.traits.isa, *op, weights.shape);
  const bool is_conv = op->op.is<ops::Conv>();
  // A convolution's terms go by tap, and then by channel.
  const int64_t taps = is_conv ? weights.strides[1] : 1;
  const OffsetTable offsets = is_conv ? tap_offsets({matrix.depth / weights.shape[1], weights.shape[1]}, {1, taps})
                                      : strided_offsets(matrix.depth, matrix.columns);
  const auto pack = [&](const std::byte* levels, const std::byte* zeros, std::byte* target) {
    const auto count = static_cast<size_t>(zeros != nullptr ? zero_points.size() : 0);
    kernels::pack_bytes(matrix, {levels, weights.type, offsets, is_conv ? matrix.depth : 1, {zeros, count}}, target);
  };
  const Shape& result = preparer.block.fact(step.result()).type.shape;
  preparer.may_have_one_row = !is_conv && (!result.is_static() || result.element_count() == matrix.columns);
  preparer.release(step.input(DynamicProduct::kWeights));
  preparer.release(step.input(DynamicProduct::kWeightZeros));
  return {{preparer.pack({weights.address, zero_points.address, ElementType::u8, matrix.packed_bytes(), pack},
                         format("dynamic {}", weights.shape))}};
}

bool bind_dynamic(CpuBinder& binder, const Step& step) {
  if (const auto* op = step.node().op.as<DynamicProduct>()) {
    bind_dynamic_product(binder, step, *op);
  } else if (step.node().op.is<ops::DynamicQuantize>()) {
    bind_dynamic_quantization(binder, step.node());
  } else {
    return false;
  }
  return true;
}

}  // namespace brink::cpu
