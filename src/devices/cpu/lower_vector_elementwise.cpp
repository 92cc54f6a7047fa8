#include "devices/cpu/lower.h"
#include "kernels/elementwise.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"

namespace brink::cpu {

using kernels::Arithmetic;

std::optional<Arithmetic> arithmetic_of(const Op& op) {
  using Function = ops::Binary::Function;
  const auto* binary = op.as<ops::Binary>();
  if (binary == nullptr) return std::nullopt;
  switch (binary->function) {
    case Function::add:
      return Arithmetic::add;
    case Function::sub:
      return Arithmetic::sub;
    case Function::mul:
      return Arithmetic::mul;
    case Function::div:
      return Arithmetic::div;
    case Function::min:
      return Arithmetic::min;
    case Function::max:
      return Arithmetic::max;
    case Function::prelu:
      return Arithmetic::prelu;
    default:
      return std::nullopt;
  }
}

View broadcast_operand(Lowering& l, ValueId value, const Ints& shape, const Order& order) {
  const View view = l.view(value).broadcast_to(shape);
  if (order.empty() || view.strides[order.back()] == 0 || view.strides[order.back()] == 1) return view;
  const auto missing = static_cast<int64_t>(shape.size() - l.shape(value).size());
  Order own;
  for (const int64_t axis : order) {
    if (axis >= missing) own.push_back(axis - missing);
  }
  return l.view(value, own, Packing::rows).broadcast_to(shape);
}

BinaryViews binary_views(Lowering& l, const Fused& group) {
  const Ints shape = l.shape(group.result);
  const Order order = order_of_largest(l, {l.view(group.input(0)), l.view(group.input(1))}, shape);
  const View a = broadcast_operand(l, group.input(0), shape, order);
  const View b = broadcast_operand(l, group.input(1), shape, order);
  const View y = l.output(group.result, order, Packing::rows);
  return {a, b, y, Planes(merged(loops_over({&a, &b, &y}, order)))};
}

namespace {

void emit_activation(Lowering& l, const Fused& group, const kernels::Activation& activation) {
  const Order order = l.view(group.input(0)).order();
  const View x = l.view(group.input(0), order, Packing::rows);
  const View y = l.output(group.result, order, Packing::rows);
  const int64_t parts = l.tasks_for(y.size() / (activation.is_cheap() ? 4 : 1));
  l.emit(l.tuned("elementwise"), {x.address, y.address},
         [=, planes = Planes(merged(loops_over({&x, &y}, order))), from = x.address, to = y.address,
          isa = l.isa()](const Frame& frame) {
           frame.pool.run(parts, [&](int64_t part, int) {
             planes.for_part(part, parts, [&](const Offsets& at, int64_t rows, int64_t length) {
               kernels::activate(isa, activation, frame.at(from) + at[0], planes.rows.steps[0], frame.at(to) + at[1],
                                 planes.rows.steps[1], rows, length);
             });
           });
         });
}

void emit_arithmetic(Lowering& l, const Fused& group, Arithmetic arithmetic) {
  const auto [a, b, y, planes] = binary_views(l, group);
  const kernels::BinaryRows problem{.arithmetic = arithmetic,
                                    .a = {nullptr, planes.rows.steps[0], planes.inner.steps[0] == 0},
                                    .b = {nullptr, planes.rows.steps[1], planes.inner.steps[1] == 0},
                                    .output_step = planes.rows.steps[2],
                                    .activation = group.activation};
  const int64_t parts = l.tasks_for(y.size() / (group.activation.is_cheap() ? 4 : 1));
  l.emit(l.tuned("elementwise"), {a.address, b.address, y.address},
         [=, left = a.address, right = b.address, to = y.address, isa = l.isa()](const Frame& frame) {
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

void emit_bytes_to_floats(Lowering& l, const Fused& group) {
  const Order order = l.view(group.input(0)).order();
  const Address from = l.view(group.input(0), order, Packing::dense).address;
  const View y = l.output(group.result, order, Packing::dense);
  l.emit(l.tuned("cast"), {from, y.address},
         [from, to = y.address, count = y.size(), isa = l.isa()](const Frame& frame) {
           kernels::bytes_to_floats(isa, frame.at<std::uint8_t>(from), frame.at(to), count);
         });
}

}  // namespace

Order order_of_largest(const Lowering& l, const std::vector<View>& operands, const Ints& shape) {
  // Among equals, one that is not row-major came from a kernel that prefers its order, as the next probably will.
  const auto weight = [&](const View& view) {
    return std::tuple(view.size(), !l.is_constant(view), !view.is_dense(row_major(view.rank())));
  };
  const View& largest = *std::max_element(operands.begin(), operands.end(),
                                          [&](const View& a, const View& b) { return weight(a) < weight(b); });
  return largest.broadcast_to(shape).order();
}

bool is_tuned_arithmetic(const Graph& graph, const Node& node) {
  return arithmetic_of(node.op) && has_float_work(graph, node) && !activation_of(graph, node);
}

bool lower_vector_elementwise(Lowering& l, const Fused& group) {
  if (const auto activation = activation_of(l.graph(), *group.node)) {
    emit_activation(l, group, *activation);
  } else if (is_tuned_arithmetic(l.graph(), *group.node)) {
    emit_arithmetic(l, group, *arithmetic_of(group.node->op));
  } else if (group.node->op == ops::Cast{ElementType::f32} && l.graph().element(group.input(0)) == ElementType::u8) {
    emit_bytes_to_floats(l, group);
  } else {
    return false;
  }
  return true;
}

}  // namespace brink::cpu
