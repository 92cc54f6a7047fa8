#include "transform/prepare/batch.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/copier.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink {
namespace {

/// Which input of the node lists the sizes of its output, from the first axis on.
std::optional<size_t> sizes_operand(const Node& node) {
  if (node.op.is<ops::Reshape>()) return 1;
  const auto* resize = node.op.as<ops::Resize>();
  const bool sized = resize != nullptr && node.inputs.size() > 3 && node.inputs[3];
  return sized && (resize->axes.empty() || resize->axes[0] == 0) ? std::optional<size_t>(3) : std::nullopt;
}

/// The axis whose fixed size the new batch has changed.
std::optional<size_t> changed_axis(const Shape& before, const Shape& after) {
  if (!before.is_ranked() || !after.is_ranked() || before.rank() != after.rank()) return std::nullopt;
  for (size_t axis = 0; axis < before.rank(); ++axis) {
    if (before[axis].is_known() && after[axis].is_known() && before[axis] != after[axis]) return axis;
  }
  return std::nullopt;
}

/// The axis of a reshaped tensor that has the size of the batch, and as many elements in front of it as `axis` had.
std::optional<size_t> reshaped_batch_axis(const Shape& input, size_t axis, const Shape& output, int64_t old_batch) {
  if (!output.is_ranked()) return std::nullopt;
  Dim outer = 1;
  for (size_t i = 0; i < axis; ++i) outer = outer * input[i];
  Dim passed = 1;
  for (size_t i = 0; i < output.rank(); passed = passed * output[i++]) {
    if (passed == outer && output[i] == old_batch) return i;
  }
  return std::nullopt;
}

/// Where constant sizes spelled out the batch of the node's input, they follow it.
void follow_batch(const Graph& source, const Node& node, Graph& target, ValueIds& inputs, int64_t batch) {
  const auto operand = sizes_operand(node);
  const Tensor* sizes = operand ? target.constant(inputs.at(*operand)) : nullptr;
  if (sizes == nullptr || sizes->size() == 0) return;
  const Shape& input = source.shape(node.inputs[0]);
  const auto axis = changed_axis(input, target.shape(inputs[0]));
  if (!axis) return;
  const int64_t before = input[*axis].value();
  const int64_t after = target.shape(inputs[0])[*axis].value();
  Ints values = to_integers(*sizes);
  if (axis == 0 && values[0] == before) {
    values[0] = after;
  } else {
    // Inner layers may have moved the batch, or merged it with the axes behind it.
    const Tensor* old_sizes = source.constant(node.inputs[*operand]);
    if (!node.op.is<ops::Reshape>() || old_sizes == nullptr || to_integers(*old_sizes) != values) return;
    if (after == 0 || checked_multiply(before, batch) % after != 0) return;
    const int64_t old_batch = before * batch / after;
    const auto moved = reshaped_batch_axis(input, *axis, source.shape(node.outputs[0]), old_batch);
    if (!moved || values[*moved] != old_batch) return;
    values[*moved] = batch;
  }
  inputs[*operand] = target.add_constant(integer_list(values));
}

/// In a model that was made for one sample, nothing says that its axes of size 1 are a batch.
void require_samples_apart(const Graph& source, const Node& node, const Graph& target, const ValueIds& inputs) {
  if (!node.op.is<ops::Softmax>() && !node.op.is<ops::Recurrent>() && !node.op.is<ops::CumSum>()) return;
  const auto axis = changed_axis(source.shape(node.inputs[0]), target.shape(inputs[0]));
  if (!axis || !target.facts(inputs).all_ranked()) return;
  if (node.op.is<ops::Recurrent>() ? axis == 1 : node.op.carried_axis(target.facts(inputs), 0, *axis).has_value())
    return;
  throw InvalidArgument("{} would run across the samples", describe(node));
}

/// Whether each sample has a part of its own in a result that had the sizes `before`.
bool holds_batch(const Ints& before, const Ints& after, int64_t old_batch, int64_t batch) {
  const auto grows = [&](size_t axis) {
    return checked_multiply(before[axis], batch) == checked_multiply(after[axis], old_batch);
  };
  // DetectionOutput lists the boxes of all pictures in [1,1,boxes,7].
  const bool lists_boxes = before.size() == 4 && before[0] == 1 && before[1] == 1 && before[3] == 7;
  for (size_t axis = 0; axis < std::min(before.size(), after.size()); ++axis) {
    if (grows(axis) && (axis == 0 || before[axis] == old_batch || (lists_boxes && axis == 2))) return true;
  }
  return false;
}

/// Every output that is computed from the samples must have the new batch. Those that follow from sizes need not.
void require_batch_in_outputs(const Graph& source, const Graph& target, std::span<const std::optional<size_t>> axes,
                              int64_t old_batch, int64_t batch) {
  std::vector<bool> is_sampled(target.value_count());
  for (size_t i = 0; i < axes.size(); ++i) is_sampled[target.inputs()[i].value.index] = axes[i].has_value();
  for (const Node& node : target.nodes()) {
    const bool reads_samples = std::ranges::any_of(node.inputs, [&](ValueId x) { return x && is_sampled[x.index]; });
    for (const ValueId y : node.outputs) is_sampled[y.index] = reads_samples && target.constant(y) == nullptr;
  }
  for (size_t i = 0; i < target.outputs().size(); ++i) {
    const Port& port = target.outputs()[i];
    const Shape& before = source.shape(source.outputs()[i].value);
    const Shape& after = target.shape(port.value);
    if (!is_sampled[port.value.index] || !before.is_static() || !after.is_static()) continue;
    if (holds_batch(before.sizes(), after.sizes(), old_batch, batch)) continue;
    throw InvalidArgument("output '{}' would be {}, with no axis for the batch", port.name, after);
  }
}

/// A fixed size other than 1 is taken for a batch only if every input has it.
void check_axes_agree(const Graph& graph, int64_t batch, std::span<const std::optional<size_t>> axes) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i]) continue;
    const Dim& size = graph.shape(graph.inputs()[i].value)[*axes[i]];
    if (!size.is_known() || size == 1 || size == batch) continue;
    for (size_t other = 0; other < axes.size(); ++other) {
      if (!axes[other] || graph.shape(graph.inputs()[other].value)[*axes[other]] == size) continue;
      throw InvalidArgument(
          "cannot set the batch size: axis {} of input {} does not look like a batch\n"
          "  hint: mark the batch axis with {}, or give each shape with {}",
          *axes[i], describe(graph, graph.inputs()[i].value), Remedy{Remedy::layout, {"?n...", graph.inputs()[i].name}},
          Remedy::inputs);
    }
  }
}

}  // namespace

Graph with_batch(const Graph& graph, int64_t batch, std::span<const std::optional<size_t>> axes) {
  if (batch < 1) throw InvalidArgument("the batch size must be at least 1, not {}", batch);
  check_axes_agree(graph, batch, axes);

  Graph result;
  Copier copier(graph, result);
  bool found = false;
  std::optional<int64_t> old_batch;  // A model whose batch is open says itself what becomes of it.
  for (size_t i = 0; i < axes.size(); ++i) {
    const Port& port = graph.inputs()[i];
    TensorType type = graph.fact(port.value).type;
    if (axes[i]) {
      Dims dims = type.shape.dims();
      if (dims[*axes[i]].is_known() && dims[*axes[i]] != batch) old_batch = dims[*axes[i]].value();
      dims[*axes[i]] = batch;
      type.shape = dims;
      found = true;
    }
    copier.bind(port.value, result.add_input(port.name, type));
  }
  if (!found) throw InvalidArgument("cannot set the batch size: no input has a batch axis");

  try {
    copier.copy_sources();
    for (const Node& node : graph.nodes()) {
      ValueIds inputs = copier(node.inputs);
      follow_batch(graph, node, result, inputs, batch);
      if (old_batch == 1) require_samples_apart(graph, node, result, inputs);
      const Node& copied = result.add_node(node.op, std::move(inputs), node.origins);
      for (size_t i = 0; i < node.outputs.size(); ++i) copier.bind(node.outputs[i], copied.outputs.at(i));
    }
    copier.copy_sinks();
    if (old_batch) require_batch_in_outputs(graph, result, axes, *old_batch, batch);
  } catch (const Error& error) {
    throw InvalidArgument(
        "the model does not work with a batch of {}: {}\n"
        "  hint: export it with an open batch, or choose other outputs with {}; {} changes the inputs and nothing else",
        batch, error, Remedy::outputs, Remedy::input_shape);
  }
  return result;
}

}  // namespace brink
