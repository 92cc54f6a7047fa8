// Integer operators on single elements: arithmetic, tables, and changes of scale.
#include "devices/cpu/integer/coverage.h"
#include "devices/cpu/integer/rows.h"
#include "devices/cpu/integer/scales.h"
#include "devices/cpu/lower.h"
#include "graph/operators/quantization.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/lookup.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::cpu {
namespace {

int64_t in_bytes(const View& view, int64_t elements) { return elements * static_cast<int64_t>(size_of(view.type)); }

/// From the node's first input to its output.
void emit_unary(Lowering& l, const Fused& group, std::string_view name, RowKernel kernel, Address table = {}) {
  const Order order = l.view(group.input(0)).order();
  const View x = l.view(group.input(0), order, Packing::rows);
  emit_rows(l, l.tuned(name), x, l.output(group.result, order, Packing::rows), std::move(kernel), table);
}

void emit_requantize(Lowering& l, const Fused& group, kernels::Levels from, kernels::Rounding to) {
  emit_unary(
      l, group, to.type == ElementType::f32 ? "dequantize" : "requantize",
      [=, isa = l.isa()](const Frame&, const kernels::RowPairs& data) { kernels::requantize(isa, data, from, to); });
}

void emit_integer_arithmetic(Lowering& l, const Fused& group, const ops::Quantized& op) {
  const kernels::Arithmetic arithmetic = *arithmetic_of(op.op);
  const auto [a, b, y, planes] = binary_views(l, group);
  const bool is_factor = arithmetic == kernels::Arithmetic::mul || arithmetic == kernels::Arithmetic::prelu;
  const kernels::IntegerBinary problem{.arithmetic = arithmetic,
                                       .a = {nullptr, in_bytes(a, planes.rows.steps[0]), planes.inner.steps[0] == 0,
                                             levels_of(*op.input(0), a.type, output_scale(op))},
                                       .b = {nullptr, in_bytes(b, planes.rows.steps[1]), planes.inner.steps[1] == 0,
                                             levels_of(*op.input(1), b.type, is_factor ? 1 : output_scale(op))},
                                       .output_step = in_bytes(y, planes.rows.steps[2]),
                                       .rounding = rounding_of(op)};
  const int64_t parts = l.tasks_for(y.size() / 3);
  l.emit(l.tuned("integer_elementwise"), {a.address, b.address, y.address}, [=, isa = l.isa()](const Frame& frame) {
    frame.pool.run(parts, [&](int64_t part, int) {
      planes.for_part(part, parts, [&](const Offsets& at, int64_t rows, int64_t length) {
        kernels::IntegerBinary call = problem;
        call.a.data = frame.at<std::byte>(a.at(at[0]));
        call.b.data = frame.at<std::byte>(b.at(at[1]));
        call.output = frame.at<std::byte>(y.at(at[2]));
        call.rows = rows;
        call.length = length;
        kernels::integer_binary(isa, call);
      });
    });
  });
}

/// A QuantizeLinear or DequantizeLinear with one scale.
bool lower_conversion(Lowering& l, const Fused& group, ElementType from, ElementType to) {
  const ops::QuantizationPtr quantization = ops::quantization_of(l.graph(), *group.node);
  if (!quantization || quantization->scales.size() != 1) return false;
  if (kernels::is_levels(from) && to == ElementType::f32) {
    emit_requantize(l, group, levels_of(*quantization, from), rounding_of(to));
    return true;
  }
  if (from != ElementType::f32 || !kernels::is_levels(to)) return false;
  emit_unary(l, group, "quantize",
             [scale = quantization->scales[0], rounding = rounding_of(to, quantization->zero_points[0]), isa = l.isa()](
                 const Frame&, const kernels::RowPairs& data) { kernels::quantize(isa, data, scale, rounding); });
  return true;
}

}  // namespace

void emit_rows(Lowering& l, std::string_view name, const View& from, const View& to, RowKernel kernel, Address table) {
  Loops loops = merged(loops_over({&from, &to}, to.order()));
  if (!loops.empty() && (loops.back().steps[0] != 1 || loops.back().steps[1] != 1)) loops.emplace_back();
  const int64_t parts = l.tasks_for(to.size() / 6);
  l.emit(name, {from.address, to.address, table},
         [=, planes = Planes(std::move(loops)), kernel = std::move(kernel)](const Frame& frame) {
           frame.pool.run(parts, [&](int64_t part, int) {
             planes.for_part(part, parts, [&](const Offsets& at, int64_t rows, int64_t length) {
               kernel(frame, {frame.at<std::byte>(from.at(at[0])), in_bytes(from, planes.rows.steps[0]),
                              frame.at<std::byte>(to.at(at[1])), in_bytes(to, planes.rows.steps[1]), rows, length});
             });
           });
         });
}

bool lower_integer_elementwise(Lowering& l, const Fused& group) {
  const Node& node = *group.node;
  if (!group.input(0)) return false;
  const ElementType from = l.graph().element(group.input(0));
  const ElementType to = l.graph().element(group.result);
  if (node.op.is<ops::Lookup>() && kernels::is_levels(to)) {
    const Address table = l.view(group.input(1), {0}, Packing::dense).address;
    const auto kernel = [=, isa = l.isa()](const Frame& frame, const kernels::RowPairs& data) {
      kernels::look_up(isa, data, from, frame.at<std::byte>(table), to);
    };
    emit_unary(l, group, "lookup", kernel, table);
    return true;
  }
  if (!has_integer_kernel(l.graph(), node)) return lower_conversion(l, group, from, to);
  const auto& op = *node.op.as<ops::Quantized>();
  if (op.op.is<ops::Identity>()) {
    emit_requantize(l, group, levels_of(*op.input(0), from, output_scale(op)), rounding_of(op));
  } else if (arithmetic_of(op.op)) {
    emit_integer_arithmetic(l, group, op);
  } else {
    return false;
  }
  return true;
}

}  // namespace brink::cpu
