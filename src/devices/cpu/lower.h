#pragma once

#include "devices/cpu/fusion.h"
#include "devices/cpu/lowering.h"
#include "kernels/elementwise.h"

// Each of these emits the actions for a family of operators and returns true, or emits nothing and returns false.
// None is called for a node whose outputs are empty.
namespace brink::cpu {

bool lower_attention(Lowering& l, const Fused& group);
bool lower_convolution(Lowering& l, const Fused& group);
bool lower_custom(Lowering& l, const Fused& group);
bool lower_matmul(Lowering& l, const Fused& group);
bool lower_vector_elementwise(Lowering& l, const Fused& group);
bool lower_scalar_elementwise(Lowering& l, const Fused& group);
bool lower_movement(Lowering& l, const Fused& group);
bool lower_indexing(Lowering& l, const Fused& group);
bool lower_resampling(Lowering& l, const Fused& group);
bool lower_reduction(Lowering& l, const Fused& group);
bool lower_recurrent(Lowering& l, const Fused& group);
bool lower_integer_elementwise(Lowering& l, const Fused& group);
bool lower_integer_resampling(Lowering& l, const Fused& group);

/// Whether lower_convolution() or lower_matmul() takes the node, with all that a group can hold.
bool is_tuned_product(const Graph& graph, const Node& node);
/// Whether lower_vector_elementwise() takes the node together with an activation.
bool is_tuned_arithmetic(const Graph& graph, const Node& node);

/// Whether the node's first input is f32, and no input or output is empty.
bool has_float_work(const Graph& graph, const Node& node);

/// Fills `to` with `from` at the offset `before`, and with the scalar `value` around it. Negative margins crop.
void copy_with_padding(Lowering& l, View from, const View& to, const Ints& before, const View& value);

/// An operand in the output's shape, with a stride of 0 or 1 along the innermost axis.
View broadcast_operand(Lowering& l, ValueId value, const Ints& shape, const Order& order);
/// The places of a broadcasting operator's two operands and of its result, in the order of the larger operand.
struct BinaryViews {
  View a;
  View b;
  View y;
  Planes planes;
};
BinaryViews binary_views(Lowering& l, const Fused& group);
/// For the operators that have a vector form.
std::optional<kernels::Arithmetic> arithmetic_of(const Op& op);

/// The order of the largest operand that varies from run to run, as an order for `shape`.
Order order_of_largest(const Lowering& l, const std::vector<View>& operands, const Ints& shape);

}  // namespace brink::cpu
