#include "brink/channels.h"

#include <algorithm>

#include "api/model_access.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantized.h"

namespace brink {
namespace {

/// For each value, the position of the one axis that is being followed, if it has that axis.
using FollowedAxes = std::vector<std::optional<size_t>>;

const Op& float_op(const Node& node) {
  const auto* quantized = node.op.as<ops::Quantized>();
  return quantized != nullptr ? quantized->op : node.op;
}

bool has_channels_at_axis_1(const Node& node) {
  const Op& op = float_op(node);
  return op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || op.is<ops::MaxPool>() || op.is<ops::AveragePool>();
}

void follow_axis(const Graph& graph, const Node& node, FollowedAxes& axes) {
  const Op& op = float_op(node);
  const auto from = std::ranges::find_if(node.inputs, [&](ValueId input) { return input && axes[input.index]; });
  if (from == node.inputs.end() || op.is<ops::MatMul>() || op.is<ops::Reshape>()) return;
  size_t axis = *axes[from->index];
  if (const auto* transpose = op.as<ops::Transpose>()) axis = inverse_permutation(transpose->permutation).at(axis);
  for (const ValueId output : node.outputs) {
    const Shape& shape = graph.shape(output);
    if (shape.is_ranked() && shape.rank() == graph.shape(*from).rank()) axes[output.index] = axis;
  }
}

bool can_have_channels(const Shape& shape) { return shape.is_ranked() && shape.rank() > 2; }

ChannelOrder order_of_input(const Graph& graph, ValueId input) {
  if (!can_have_channels(graph.shape(input))) return ChannelOrder::unknown;
  FollowedAxes last(graph.value_count());
  last[input.index] = graph.shape(input).rank() - 1;
  for (const Node& node : graph.nodes()) {
    if (!has_channels_at_axis_1(node)) {
      follow_axis(graph, node, last);
    } else if (const auto axis = last[node.inputs[0].index]) {
      return *axis == 1 ? ChannelOrder::last : ChannelOrder::first;
    }
  }
  return ChannelOrder::unknown;
}

}  // namespace

ChannelOrders channel_orders(const Model& model) {
  const Graph& graph = ModelAccess::graph(model);
  ChannelOrders orders;
  for (const Port& port : graph.inputs()) orders.inputs.push_back(order_of_input(graph, port.value));

  FollowedAxes channels(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (!has_channels_at_axis_1(node)) {
      follow_axis(graph, node, channels);
    } else if (can_have_channels(graph.shape(node.outputs[0]))) {
      channels[node.outputs[0].index] = 1;
    }
  }
  for (const Port& port : graph.outputs()) {
    const auto axis = channels[port.value.index];
    const bool is_last = axis && *axis + 1 == graph.shape(port.value).rank();
    orders.outputs.push_back(is_last ? ChannelOrder::last : axis == 1U ? ChannelOrder::first : ChannelOrder::unknown);
  }
  return orders;
}

}  // namespace brink
