#pragma once

#include "base/errors.h"
#include "execute/binding/loops.h"
#include "execute/binding/movement.h"
#include "execute/cpu/binder.h"
#include "execute/cpu/coverage.h"
#include "kernels/elementwise.h"

// Each of these emits the actions for a family of operators and returns true, or emits nothing and returns false.
// None is called for a node whose outputs are empty.
namespace brink::cpu {

bool bind_attention(CpuBinder& binder, const Step& step);
bool bind_convolution(CpuBinder& binder, const Step& step);
bool bind_custom(CpuBinder& binder, const Step& step);
bool bind_dynamic(CpuBinder& binder, const Step& step);
bool bind_matmul(CpuBinder& binder, const Step& step);
bool bind_vector_elementwise(CpuBinder& binder, const Step& step);
bool bind_scalar_elementwise(CpuBinder& binder, const Step& step);
bool bind_indexing(CpuBinder& binder, const Step& step);
bool bind_scatter(CpuBinder& binder, const Step& step);
bool bind_resampling(CpuBinder& binder, const Step& step);
bool bind_reduction(CpuBinder& binder, const Step& step);
bool bind_recurrent(CpuBinder& binder, const Step& step);
bool bind_trees(CpuBinder& binder, const Step& step);
bool bind_integer_elementwise(CpuBinder& binder, const Step& step);
bool bind_integer_resampling(CpuBinder& binder, const Step& step);

/// An index that the node reads, counted from the start of its axis.
inline int64_t index_within(const Node& node, int64_t index, int64_t size) {
  if (index < -size || index >= size)
    throw InvalidModel("{}: index {} is outside an axis of size {}", describe(node), index, size);
  return index < 0 ? index + size : index;
}

/// An operand in the output's shape, with a stride of 0 or 1 along the innermost axis.
View broadcast_operand(CpuBinder& binder, ValueId value, const Ints& shape, const Order& order);
/// The places of a broadcasting operator's two operands and of its result, in the order of the larger operand.
struct BinaryViews {
  View a;
  View b;
  View y;
  Planes planes;
};
BinaryViews binary_views(CpuBinder& binder, const Step& step);
/// The order of the largest operand that varies from run to run, as an order for `shape`.
Order order_of_largest(const CpuBinder& binder, std::span<const View> operands, const Ints& shape);

}  // namespace brink::cpu
