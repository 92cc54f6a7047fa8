// Element-wise operators with no vector kernel: masks, indices, casts and the rarer functions. They are seldom a large
// share of the time, so one loop over blocks of double or int64_t serves every type, without allocating.
#include <cmath>

#include "base/numbers.h"
#include "execute/cpu/bind.h"
#include "kernels/copy.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/elementwise/where.h"

namespace brink::cpu {
namespace {

using Function = ops::Binary::Function;
constexpr int64_t kBlock = 128;

/// An operand of the planes, as a function that reads or writes a block of one of its rows.
struct Operand {
  Address address;
  ElementType type;
  int64_t bytes;
  int64_t row_step;
  int64_t step;

  template <class Wide>
  void read(const Frame& frame, int64_t at, Wide* block, int64_t count) const {
    const std::byte* first = frame.at<std::byte>(address) + at * bytes;
    std::array<int64_t, kBlock> gathered;
    if (step != 1)
      kernels::copy_plane(first, reinterpret_cast<std::byte*>(gathered.data()), bytes, {}, {count, step, 1});
    convert_elements(type, step == 1 ? static_cast<const void*>(first) : gathered.data(), element_type_of<Wide>(),
                     block, count);
  }
};

/// Up to three inputs, and the output.
struct Operands {
  std::array<Operand, 4> all;
  Planes planes;

  Operands(CpuBinder& binder, const Step& step) : planes(Loops()) {
    const Ints shape = binder.shape(step.result());
    SmallVector<View, 4> views;
    for (const ValueId input : step.node().inputs) views.push_back(binder.view(input));
    const Order order = order_of_largest(binder, views, shape);
    for (View& view : views) view = view.broadcast_to(shape);
    views.resize(all.size(), binder.output(step.result(), order, Packing::rows));
    planes = Planes(merged(loops_over({&views[0], &views[1], &views[2], &views[3]}, order)));
    for (size_t i = 0; i < all.size(); ++i) {
      all[i] = {views[i].address, views[i].type, static_cast<int64_t>(size_of(views[i].type)), planes.rows.steps[i],
                planes.inner.steps[i]};
    }
  }

  Addresses addresses() const { return {all[0].address, all[1].address, all[2].address, all[3].address}; }
};

/// Each output is compute(a, b, c).
template <class Wide, class Compute>
void emit_blocks(CpuBinder& binder, const Step& step, Compute compute) {
  const Operands bound(binder, step);
  binder.emit("elementwise_scalar", bound.addresses(), [=, count = step.node().inputs.size()](const Frame& frame) {
    const std::array<Operand, 4>& operands = bound.all;
    std::array<std::array<Wide, kBlock>, 3> blocks;
    const Operand& output = operands[3];
    bound.planes.for_part(0, 1, [&](const Offsets& at, int64_t rows, int64_t length) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t first = 0; first < length; first += kBlock) {
          const int64_t size = std::min(kBlock, length - first);
          const auto position = [&](size_t i) { return at[i] + row * operands[i].row_step + first * operands[i].step; };
          for (size_t i = 0; i < count; ++i) operands[i].read(frame, position(i), blocks[i].data(), size);
          for (int64_t i = 0; i < size; ++i) blocks[0][i] = compute(blocks[0][i], blocks[1][i], blocks[2][i]);
          convert_elements(element_type_of<Wide>(), blocks[0].data(), output.type,
                           frame.at<std::byte>(output.address) + position(3) * output.bytes, size);
        }
      }
    });
  });
}

/// The functions that need no checks, on values that `Wide` holds exactly. Integers wrap.
template <class Wide>
Wide apply(Function function, Wide a, Wide b) {
  using Ring = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, double>;
  switch (function) {
    case Function::add:
      return static_cast<Wide>(static_cast<Ring>(a) + static_cast<Ring>(b));
    case Function::sub:
      return static_cast<Wide>(static_cast<Ring>(a) - static_cast<Ring>(b));
    case Function::mul:
      return static_cast<Wide>(static_cast<Ring>(a) * static_cast<Ring>(b));
    case Function::min:
      return std::min(a, b);
    case Function::max:
      return std::max(a, b);
    case Function::pow:
      return static_cast<Wide>(std::pow(a, b));
    case Function::equal:
      return a == b;
    case Function::less:
      return a < b;
    case Function::less_or_equal:
      return a <= b;
    case Function::greater:
      return a > b;
    case Function::greater_or_equal:
      return a >= b;
    case Function::logical_and:
      return a != 0 && b != 0;
    case Function::logical_or:
      return a != 0 || b != 0;
    default:
      return (a != 0) != (b != 0);
  }
}

bool is_unchecked(Function function, bool floats) {
  if (function == Function::min || function == Function::max) return !floats;
  if (function == Function::pow) return floats;
  return function <= Function::mul || (function >= Function::equal && function <= Function::logical_xor);
}

/// Attention masks are large enough to deserve a loop of their own.
void emit_float_choice(CpuBinder& binder, const Step& step) {
  const Operands operands(binder, step);
  binder.emit("where_scalar", operands.addresses(), [=](const Frame& frame) {
    const auto& [condition, a, b, y] = operands.all;
    operands.planes.for_part(0, 1, [&](const Offsets& at, int64_t rows, int64_t length) {
      for (int64_t row = 0; row < rows; ++row) {
        const auto* holds = frame.at<std::uint8_t>(condition.address) + at[0] + row * condition.row_step;
        const float* first = frame.at(a.address) + at[1] + row * a.row_step;
        const float* second = frame.at(b.address) + at[2] + row * b.row_step;
        float* output = frame.at(y.address) + at[3] + row * y.row_step;
        for (int64_t i = 0; i < length; ++i)
          output[i] = *(holds[i * condition.step] != 0 ? first + i * a.step : second + i * b.step);
      }
    });
  });
}

template <class Wide>
void emit_scalar(CpuBinder& binder, const Step& step) {
  const Op& op = step.node().op;
  if (const auto* binary = op.as<ops::Binary>()) {
    emit_blocks<Wide>(binder, step, [function = binary->function](const Wide& a, const Wide& b, const Wide&) {
      return apply(function, a, b);
    });
  } else if (op.is<ops::Where>()) {
    emit_blocks<Wide>(binder, step,
                      [](const Wide& condition, const Wide& a, const Wide& b) { return condition != 0 ? a : b; });
  } else {
    emit_blocks<Wide>(binder, step, [](const Wide& x, const Wide&, const Wide&) { return x; });
  }
}

}  // namespace

bool bind_scalar_elementwise(CpuBinder& binder, const Step& step) {
  const Op& op = step.node().op;
  if (!op.is<ops::Unary>() && !op.is<ops::Binary>() && !op.is<ops::Where>() && !op.is<ops::Cast>()) return false;
  const ElementType type = binder.element(step.input(op.is<ops::Where>() ? 1 : 0));
  if (type == ElementType::u64) return false;

  if (const auto* unary = op.as<ops::Unary>()) {
    if (!is_float(type) && type != ElementType::boolean) return false;
    if (type == ElementType::boolean && unary->function != ops::Unary::Function::logical_not) return false;
    emit_blocks<double>(
        binder, step, [function = *unary](const double& x, const double&, const double&) { return function.apply(x); });
    return true;
  }
  if (const auto* binary = op.as<ops::Binary>(); binary != nullptr && !is_unchecked(binary->function, is_float(type)))
    return false;
  if (op.is<ops::Where>() && type == ElementType::f32) {
    emit_float_choice(binder, step);
  } else {
    is_float(type) ? emit_scalar<double>(binder, step) : emit_scalar<int64_t>(binder, step);
  }
  return true;
}

}  // namespace brink::cpu
