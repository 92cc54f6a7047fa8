#include "transform/simplify/permute.h"

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/elementwise/cast.h"
#include "ops/indexing/gather.h"
#include "ops/movement/concat.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink::simplification {
namespace {

constexpr size_t kSliceAxes = 3;

bool has_one_movable_input(const Op& op, const Inputs& in) {
  const auto is_fixed = [&](size_t input) { return !in.has(input) || in.constant(input) != nullptr; };
  const auto is_list = [&](size_t input) {
    return !in.has(input) || (in.shape(input).is_static() && in.rank(input) == 1);
  };
  if (op.is<ops::QuantizeLinear>() || op.is<ops::DequantizeLinear>()) {
    return in.constant(0) == nullptr && in.shape(1).element_count() == 1;
  }
  if (const auto* gather = op.as<ops::Gather>()) return gather->batch_axes == 0 && in.rank(1) == 1;
  if (op.is<ops::Reduce>() || op.is<ops::CumSum>()) return is_fixed(1);
  if (op.is<ops::Slice>()) return is_fixed(kSliceAxes) && is_list(1);
  if (op.is<ops::Pad>() || op.is<ops::Tile>()) return is_list(1);
  if (op.is<ops::Resize>()) return is_list(1) && is_list(2) && is_list(3);
  return op.is<ops::Unary>() || op.is<ops::Cast>() || op.is<ops::Split>() || op.is<ops::Softmax>() ||
         op.is<ops::ArgReduce>();
}

/// Restates a node's axes and per-axis lists for permuted data.
class Relabeler {
 public:
  Relabeler(Builder& b, const Ints& permutation) : b_(&b), permutation_(permutation) {}

  /// Changes the parameters among `inputs`, and returns the operator that goes with them.
  Op apply(const Op& op, ValueIds& inputs) const {
    if (op.is<ops::Concat>()) return with_moved_axis<ops::Concat>(op);
    if (op.is<ops::Split>()) return with_moved_axis<ops::Split>(op);
    if (op.is<ops::Softmax>()) return with_moved_axis<ops::Softmax>(op);
    if (op.is<ops::ArgReduce>()) return with_moved_axis<ops::ArgReduce>(op);
    if (op.is<ops::Gather>()) return with_moved_axis<ops::Gather>(op);
    if (const auto* resize = op.as<ops::Resize>()) {
      ops::Resize moved = *resize;
      moved.axes = moved_axes(resize->axes);
      for (size_t i = 1; moved.axes.empty() && i < inputs.size(); ++i) inputs[i] = reordered_list(inputs[i]);
      return moved;
    }
    if (op.is<ops::Pad>() || op.is<ops::Tile>()) inputs[1] = reordered_list(inputs[1]);
    if ((op.is<ops::Reduce>() || op.is<ops::CumSum>()) && inputs.size() > 1) inputs[1] = moved_axes(inputs[1]);
    if (op.is<ops::Slice>()) {
      inputs.resize(std::max(inputs.size(), kSliceAxes + 1));
      ValueId& axes = inputs[kSliceAxes];
      axes = axes ? moved_axes(axes) : ops::integers(*b_, moved_axes(first_integers(b_->shape(inputs[1])[0].value())));
    }
    return op;
  }

 private:
  Ints moved_axes(Ints axes) const {
    const Ints places = inverse_permutation(permutation_);
    for (int64_t& axis : axes) axis = places[Axis(axis).in(places.size())];
    return axes;
  }

  ValueId moved_axes(ValueId list) const {
    const Tensor& axes = *b_->constant_value(list);
    return b_->constant(from_integers(axes.type(), axes.shape(), moved_axes(to_integers(axes))));
  }

  template <class T>
  Op with_moved_axis(const Op& op) const {
    T moved = *op.as<T>();
    moved.axis = moved_axes(Ints{moved.axis.as_written()})[0];
    return moved;
  }

  /// The list has an entry for each axis, once or twice over. Any other is unused.
  ValueId reordered_list(ValueId list) const {
    const int64_t rank = std::ssize(permutation_);
    const int64_t length = list ? b_->shape(list)[0].value() : 0;
    if (length != rank && length != 2 * rank) return list;
    Ints order;
    for (int64_t i = 0; i < length; ++i) order.push_back(i / rank * rank + permutation_[i % rank]);
    return ops::gather(*b_, list, ops::integers(*b_, order));
  }

  Builder* b_;
  Ints permutation_;
};

}  // namespace

size_t data_input_count(const Graph& graph, const Node& node) {
  const Inputs in = graph.facts(node.inputs);
  if (!in.all_ranked() || !graph.facts(node.outputs).all_ranked()) return 0;
  if (node.op.is<ops::Binary>()) return 2;
  if (node.op.is<ops::Where>()) return 3;
  if (node.op.is<ops::Concat>()) return in.size();
  return has_one_movable_input(node.op, in) ? 1 : 0;
}

size_t layout_rank(const Graph& graph, const Node& node) {
  return std::max(graph.shape(node.inputs[0]).rank(), graph.shape(node.outputs[0]).rank());
}

bool fits_any_layout(const Graph& graph, ValueId operand, size_t rank) {
  const Shape& shape = graph.shape(operand);
  return (shape.rank() < rank || graph.constant(operand) != nullptr) && shape.element_count() == 1;
}

Ints output_permutation(const Graph& graph, const Node& node, const Ints& permutation) {
  if (graph.shape(node.outputs[0]).rank() == permutation.size()) return permutation;
  Ints kept;
  for (const int64_t axis : permutation) {
    const auto carried = node.op.carried_axis(graph.facts(node.inputs), 0, axis);
    if (carried) kept.push_back(static_cast<int64_t>(*carried));
  }
  return kept;
}

ValueId permuted_operand(Builder& b, ValueId operand, const Ints& permutation) {
  if (fits_any_layout(b.graph(), operand, permutation.size())) return operand;
  const Ints leading = first_integers(permutation.size() - b.rank(operand));
  return ops::transpose(b, ops::unsqueeze(b, operand, leading), permutation);
}

ValueIds emit_permuted(Builder& b, const Op& op, ValueIds inputs, const Ints& permutation) {
  const Op moved = Relabeler(b, permutation).apply(op, inputs);
  return b.emit_all(moved, std::move(inputs));
}

}  // namespace brink::simplification
