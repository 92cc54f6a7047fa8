#include "execute/cpu/bind.h"
#include "kernels/elementwise.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"

namespace brink::cpu {

using kernels::Arithmetic;

View broadcast_operand(CpuBinder& binder, ValueId value, const Ints& shape, const Order& order) {
  const View view = binder.view(value).broadcast_to(shape);
  if (order.empty() || view.strides[order.back()] == 0 || view.strides[order.back()] == 1) return view;
  const auto missing = static_cast<int64_t>(shape.size() - binder.rank(value));
  Order own;
  for (const int64_t axis : order) {
    if (axis >= missing) own.push_back(axis - missing);
  }
  return binder.view(value, own, Packing::rows).broadcast_to(shape);
}

BinaryViews binary_views(CpuBinder& binder, const Step& step) {
  const Ints shape = binder.shape(step.result());
  const Order order =
      order_of_largest(binder, std::array{binder.view(step.input(0)), binder.view(step.input(1))}, shape);
  const View a = broadcast_operand(binder, step.input(0), shape, order);
  const View b = broadcast_operand(binder, step.input(1), shape, order);
  const View y = binder.output(step.result(), order, Packing::rows);
  return {a, b, y, Planes(merged(loops_over({&a, &b, &y}, order)))};
}

namespace {

void emit_activation(CpuBinder& binder, const Step& step, const kernels::Activation& activation) {
  const Order order = binder.view(step.input(0)).order();
  const View x = binder.view(step.input(0), order, Packing::rows);
  const View y = binder.output(step.result(), order, Packing::rows);
  const int64_t parts = binder.tasks_for(y.size() / (activation.is_cheap() ? 4 : 1));
  binder.emit(binder.tuned("elementwise"), {x.address, y.address},
              [=, planes = Planes(merged(loops_over({&x, &y}, order))), from = x.address, to = y.address,
               isa = binder.isa()](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  planes.for_part(part, parts, [&](const Offsets& at, int64_t rows, int64_t length) {
                    kernels::activate(isa, activation, frame.at(from) + at[0], planes.rows.steps[0],
                                      frame.at(to) + at[1], planes.rows.steps[1], rows, length);
                  });
                });
              });
}

void emit_arithmetic(CpuBinder& binder, const Step& step, Arithmetic arithmetic) {
  const auto [a, b, y, planes] = binary_views(binder, step);
  const kernels::BinaryRows problem{.arithmetic = arithmetic,
                                    .a = {nullptr, planes.rows.steps[0], planes.inner.steps[0] == 0},
                                    .b = {nullptr, planes.rows.steps[1], planes.inner.steps[1] == 0},
                                    .output_step = planes.rows.steps[2],
                                    .activation = activation_of(binder, step)};
  const int64_t parts = binder.tasks_for(y.size() / (problem.activation.is_cheap() ? 4 : 1));
  binder.emit(binder.tuned("elementwise"), {a.address, b.address, y.address},
              [=, left = a.address, right = b.address, to = y.address, isa = binder.isa()](const Frame& frame) {
                frame.pool.run(parts, [&](int64_t part, int) {
                  planes.for_part(part, parts, [&](const Offsets& at, int64_t rows, int64_t length) {
                    kernels::BinaryRows call = problem;
                    call.a.data = frame.at(left) + at[0];
                    call.b.data = frame.at(right) + at[1];
                    call.output = frame.at(to) + at[2];
                    call.rows = rows;
                    call.length = length;
                    kernels::binary(isa, call);
                  });
                });
              });
}

void emit_bytes_to_floats(CpuBinder& binder, const Step& step) {
  const Order order = binder.view(step.input(0)).order();
  const Address from = binder.view(step.input(0), order, Packing::dense).address;
  const View y = binder.output(step.result(), order, Packing::dense);
  binder.emit(binder.tuned("cast"), {from, y.address},
              [from, to = y.address, count = y.size(), isa = binder.isa()](const Frame& frame) {
                kernels::bytes_to_floats(isa, frame.at<std::uint8_t>(from), frame.at(to), count);
              });
}

}  // namespace

Order order_of_largest(const CpuBinder& binder, std::span<const View> operands, const Ints& shape) {
  // Among equals, one that is not row-major came from a kernel that prefers its order, as the next probably will.
  const auto weight = [&](const View& view) {
    return std::tuple(view.size(), !binder.is_constant(view), !view.is_dense(row_major(view.rank())));
  };
  const View& largest = *std::max_element(operands.begin(), operands.end(),
                                          [&](const View& a, const View& b) { return weight(a) < weight(b); });
  return largest.broadcast_to(shape).order();
}

bool bind_vector_elementwise(CpuBinder& binder, const Step& step) {
  if (const auto activation = step.has_activation ? std::nullopt : activation_of(binder, step.node())) {
    emit_activation(binder, step, *activation);
  } else if (is_tuned_arithmetic(binder, step.node())) {
    emit_arithmetic(binder, step, *arithmetic_of(step.node().op));
  } else if (step.node().op.is<ops::Cast>() && binder.element(step.result()) == ElementType::f32 &&
             binder.element(step.input(0)) == ElementType::u8) {
    emit_bytes_to_floats(binder, step);
  } else {
    return false;
  }
  return true;
}

}  // namespace brink::cpu
