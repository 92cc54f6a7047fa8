// Integer operators on single elements: arithmetic, tables, and changes of scale.
#include <cmath>
#include "base/numbers.h"
#include "execute/cpu/bind.h"
#include "execute/cpu/integer/coverage.h"
#include "execute/cpu/integer/rows.h"
#include "execute/cpu/integer/scales.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/lookup.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"

namespace brink::cpu {
namespace {

int64_t in_bytes(const View& view, int64_t elements) { return elements * static_cast<int64_t>(size_of(view.type)); }

/// From the node's first input to its output.
void emit_unary(CpuBinder& binder, const Step& step, const Label& name, RowKernel kernel, Address table = {}) {
  const Order order = binder.view(step.input(0)).order();
  const View x = binder.view(step.input(0), order, Packing::rows);
  emit_rows(binder, binder.tuned(name), x, binder.output(step.result(), order, Packing::rows), std::move(kernel),
            table);
}

void emit_requantize(CpuBinder& binder, const Step& step, kernels::Levels from, kernels::Rounding to) {
  emit_unary(binder, step, to.type == ElementType::f32 ? "dequantize" : "requantize",
             [=, isa = binder.isa()](const Frame&, const kernels::RowPairs& data) {
               kernels::requantize(isa, data, from, to);
             });
}

void emit_integer_arithmetic(CpuBinder& binder, const Step& step, const ops::Quantized& op) {
  const kernels::Arithmetic arithmetic = *arithmetic_of(op.op);
  const auto [a, b, y, planes] = binary_views(binder, step);
  const bool is_factor = arithmetic == kernels::Arithmetic::mul || arithmetic == kernels::Arithmetic::prelu;
  const kernels::IntegerBinary problem{.arithmetic = arithmetic,
                                       .a = {nullptr, in_bytes(a, planes.rows.steps[0]), planes.inner.steps[0] == 0,
                                             levels_of(*op.input(0), a.type, output_scale(op))},
                                       .b = {nullptr, in_bytes(b, planes.rows.steps[1]), planes.inner.steps[1] == 0,
                                             levels_of(*op.input(1), b.type, is_factor ? 1 : output_scale(op))},
                                       .output_step = in_bytes(y, planes.rows.steps[2]),
                                       .rounding = rounding_of(op)};
  const int64_t parts = binder.tasks_for(y.size() / 3);
  binder.emit(binder.tuned("integer_elementwise"), {a.address, b.address, y.address},
              [=, isa = binder.isa()](const Frame& frame) {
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
bool bind_conversion(CpuBinder& binder, const Step& step, ElementType from, ElementType to) {
  const Op& op = step.node().op;
  if (!op.is<ops::QuantizeLinear>() && !op.is<ops::DequantizeLinear>()) return false;
  const Inputs in = binder.inputs(step.node());
  const auto is_scalar = [&](size_t input) { return in.constant(input) != nullptr && in[input].size() == 1; };
  if (!is_scalar(1) || in.element(1) != ElementType::f32 || (in.has(2) && !is_scalar(2))) return false;
  const float scale = in[1].values<float>()[0];
  const auto zero_point = static_cast<std::int32_t>(in.has(2) ? real_at(in[2], 0) : 0);
  if (!(scale > 0 && std::isfinite(scale))) return false;
  if (kernels::is_levels(from) && to == ElementType::f32) {
    emit_requantize(binder, step, {from, zero_point, scale}, rounding_of(to));
    return true;
  }
  if (from != ElementType::f32 || !kernels::is_levels(to)) return false;
  emit_unary(binder, step, "quantize",
             [scale, rounding = rounding_of(to, zero_point), isa = binder.isa()](
                 const Frame&, const kernels::RowPairs& data) { kernels::quantize(isa, data, scale, rounding); });
  return true;
}

}  // namespace

void emit_rows(CpuBinder& binder, const Label& name, const View& from, const View& to, RowKernel kernel,
               Address table) {
  Loops loops = merged(loops_over({&from, &to}, to.order()));
  if (!loops.empty() && (loops.back().steps[0] != 1 || loops.back().steps[1] != 1)) loops.emplace_back();
  const int64_t parts = binder.tasks_for(to.size() / 6);
  binder.emit(name, {from.address, to.address, table},
              [=, planes = Planes(std::move(loops)), kernel = std::move(kernel)](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  planes.for_part(part, parts, [&](const Offsets& at, int64_t rows, int64_t length) {
                    kernel(frame,
                           {frame.at<std::byte>(from.at(at[0])), in_bytes(from, planes.rows.steps[0]),
                            frame.at<std::byte>(to.at(at[1])), in_bytes(to, planes.rows.steps[1]), rows, length});
                  });
                });
              });
}

bool bind_integer_elementwise(CpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  if (!step.input(0)) return false;
  const ElementType from = binder.element(step.input(0));
  const ElementType to = binder.element(step.result());
  if (node.op.is<ops::Lookup>() && kernels::is_levels(to)) {
    const Address table = binder.view(step.input(1), {0}, Packing::dense).address;
    const auto kernel = [=, isa = binder.isa()](const Frame& frame, const kernels::RowPairs& data) {
      kernels::look_up(isa, data, from, frame.at<std::byte>(table), to);
    };
    emit_unary(binder, step, "lookup", kernel, table);
    return true;
  }
  if (!has_integer_kernel(binder, node)) return bind_conversion(binder, step, from, to);
  const auto& op = *node.op.as<ops::Quantized>();
  if (op.op.is<ops::Identity>()) {
    emit_requantize(binder, step, levels_of(*op.input(0), from, output_scale(op)), rounding_of(op));
  } else if (arithmetic_of(op.op)) {
    emit_integer_arithmetic(binder, step, op);
  } else {
    return false;
  }
  return true;
}

}  // namespace brink::cpu
