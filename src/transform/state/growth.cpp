#include "transform/state/growth.h"

#include <algorithm>

#include "base/text.h"
#include "graph/copier.h"
#include "graph/growing_state.h"
#include "graph/operators/control_flow.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantize_linear.h"

namespace brink {
namespace {

/// Which input of an If's bodies the value is.
std::optional<size_t> branch_input(const Node& branching, ValueId value) {
  const auto first = branching.inputs.begin() + 1;
  const auto found = std::find(first, branching.inputs.end(), value);
  return found != branching.inputs.end() ? std::optional<size_t>(found - first) : std::nullopt;
}

/// The axis of `read` whose positions the Concat's first part has along the axis of the Concat.
std::optional<size_t> continued_axis(const Graph& graph, const Node& concat, ValueId read) {
  const Shape& first = graph.shape(concat.inputs[0]);
  if (!first.is_ranked() || concat.inputs.size() < 2) return std::nullopt;
  const size_t along = concat.op.as<ops::Concat>()->axis.in(first.rank());
  if (concat.inputs[0] == read) return along;
  const Dims& dims = graph.shape(read).dims();
  const auto* same = std::ranges::find(dims, first[along]);
  return !first[along].is_known() && same != dims.end() ? std::optional<size_t>(same - dims.begin()) : std::nullopt;
}

bool keeps_positions(const Op& op) {
  return ops::only_reshapes(op) || op.is<ops::Transpose>() || op.is<ops::Concat>() || op.is<ops::Cast>() ||
         op.is<ops::QuantizeLinear>() || op.is<ops::DequantizeLinear>();
}

bool descends_from(const Graph& graph, ValueId value, ValueId source) {
  while (value && value != source) {
    const Node* node = graph.producer(value);
    const size_t data = node != nullptr && node->op.is<ops::Where>() ? 1 : 0;
    value = node != nullptr && data < node->inputs.size() ? node->inputs[data] : ValueId{};
  }
  return value == source;
}

/// A cache of a fixed size does not count if another branch writes into it: that is the one that will run.
std::optional<size_t> appended_in_branch(const Graph& graph, const Node& branching, ValueId read, size_t output) {
  const auto input = branch_input(branching, read);
  if (!input) return std::nullopt;
  std::optional<size_t> axis;
  bool is_written_into = false;
  for (const Graph* body : ops::bodies_of(branching.op)) {
    const ValueId past = body->inputs()[*input].value;
    const ValueId present = body->outputs()[output].value;
    const auto found = appended_axis(*body, past, present);
    if (found && *found < graph.shape(read).rank()) axis = found;
    is_written_into = is_written_into || (!found && descends_from(*body, present, past));
  }
  return axis && is_written_into && graph.shape(read)[*axis].is_known() ? std::nullopt : axis;
}

bool is_placeholder(const Graph& body, size_t output) {
  const Shape& shape = body.shape(body.outputs()[output].value);
  return shape.is_static() && shape.element_count() == 0;
}

}  // namespace

std::optional<size_t> appended_axis(const Graph& graph, ValueId read, ValueId write) {
  if (!graph.shape(read).is_ranked()) return std::nullopt;
  for (ValueId value = write; value != read;) {
    const auto [node, output] = producer_and_output(graph, value);
    if (node == nullptr) break;
    if (node->op.is<ops::If>()) return appended_in_branch(graph, *node, read, output);
    if (const auto axis = node->op.is<ops::Concat>() ? continued_axis(graph, *node, read) : std::nullopt) return axis;
    if (!keeps_positions(node->op)) break;
    value = node->inputs[0];
  }
  return std::nullopt;
}

bool has_placeholder(const Graph& graph, ValueId read, ValueId write) {
  const auto source = producer_and_output(graph, write);
  const Node* node = source.first;
  return node != nullptr && node->op.is<ops::If>() && branch_input(*node, read) &&
         std::ranges::any_of(ops::bodies_of(node->op),
                             [&](const Graph* body) { return is_placeholder(*body, source.second); });
}

Op without_placeholders(const Graph& graph, const Node& node, std::span<const std::pair<ValueId, ValueId>> pairs) {
  // By output: the input that it may hand on.
  std::map<size_t, size_t> inputs;
  for (const auto& [read, write] : pairs) {
    const auto [source, output] = producer_and_output(graph, write);
    if (source == &node) inputs[output] = branch_input(node, read).value();
  }
  if (inputs.empty()) return node.op;
  return ops::transform_bodies(node.op, [&](const Graph& body) {
    Graph result;
    Copier copier(body, result);
    copier.copy_sources();
    for (const Node& inner : body.nodes()) copier.copy(inner);
    for (const auto& [name, value] : body.outputs()) {
      const auto input = inputs.find(result.outputs().size());
      const bool is_replaced = input != inputs.end() && is_placeholder(body, input->first);
      result.add_output(name, is_replaced ? result.inputs()[input->second].value : copier(value));
    }
    return without_dead_code(result);
  });
}

std::optional<size_t> last_open_axis(const Shape& shape) {
  for (size_t axis = shape.is_ranked() ? shape.rank() : 0; axis-- > 0;) {
    if (!shape[axis].is_known()) return axis;
  }
  return std::nullopt;
}

Remedy shape_remedy(const std::string& input, const Shape& shape, size_t axis, int64_t size) {
  std::vector<std::string> sizes;
  for (const Dim& dim : shape.dims())
    sizes.push_back(std::to_string(sizes.size() == axis ? size : dim.known().value_or(1)));
  return {Remedy::input_shape, {input, join(sizes, ",")}};
}

}  // namespace brink
