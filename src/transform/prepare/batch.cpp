#include "transform/prepare/batch.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/copier.h"
#include "ops/reshape.h"
#include "ops/resize.h"

namespace brink {
namespace {

/// Which input of the node lists the sizes of its output, from the first axis on.
std::optional<size_t> sizes_operand(const Node& node) {
  if (node.op.is<ops::Reshape>()) return 1;
  const auto* resize = node.op.as<ops::Resize>();
  const bool sized = resize != nullptr && node.inputs.size() > 3 && node.inputs[3];
  return sized && (resize->axes.empty() || resize->axes[0] == 0) ? std::optional<size_t>(3) : std::nullopt;
}

std::optional<int64_t> leading_size(const Shape& shape) {
  return shape.is_ranked() && shape.rank() > 0 ? shape[0].known() : std::nullopt;
}

/// Where constant sizes repeated the first axis of the node's input, and that axis has changed, they follow it.
void follow_batch(const Graph& source, const Node& node, Graph& target, ValueIds& inputs) {
  const auto operand = sizes_operand(node);
  const Tensor* sizes = operand ? target.constant(inputs.at(*operand)) : nullptr;
  if (sizes == nullptr || sizes->size() == 0) return;
  const auto before = leading_size(source.shape(node.inputs[0]));
  const auto after = leading_size(target.shape(inputs[0]));
  Ints values = to_integers(*sizes);
  if (!after || before == after || before != values[0]) return;
  values[0] = *after;
  inputs[*operand] = target.add_constant(integer_list(values));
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
          "  hint: mark the batch axis with --layout \"{}(?n...)\", or give each shape with --input",
          *axes[i], describe(graph, graph.inputs()[i].value), graph.inputs()[i].name);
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
  for (size_t i = 0; i < axes.size(); ++i) {
    const Port& port = graph.inputs()[i];
    TensorType type = graph.fact(port.value).type;
    if (axes[i]) {
      Dims dims = type.shape.dims();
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
      follow_batch(graph, node, result, inputs);
      const Node& copied = result.add_node(node.op, std::move(inputs), node.origins);
      for (size_t i = 0; i < node.outputs.size(); ++i) copier.bind(node.outputs[i], copied.outputs.at(i));
    }
    copier.copy_sinks();
  } catch (const Error& error) {
    throw InvalidArgument("the model does not work with a batch of {}: {}", batch, error.what());
  }
  return result;
}

}  // namespace brink
