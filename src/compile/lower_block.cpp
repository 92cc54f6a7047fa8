#include "compile/lower_block.h"

#include <algorithm>

#include "compile/fuse.h"
#include "compile/graph_steps.h"
#include "execute/load.h"
#include "graph/operators/custom.h"
#include "ops/movement/concat.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/decode_weights.h"
#include "transform/weights/narrow_weights.h"

namespace brink {
namespace {

/// Adds the inputs that some node's shapes wait for. The partition has seen to it that they wait for nothing else.
void add_awaited_inputs(const Graph& graph, std::vector<bool>& size_inputs) {
  const SizeFlow flow(graph, size_inputs, true);
  std::vector<bool> is_awaited(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (flow.waits_for(node, i)) is_awaited[node.inputs[i].index] = true;
    }
  }
  for (size_t i = 0; i < size_inputs.size(); ++i)
    size_inputs[i] = size_inputs[i] || is_awaited[graph.inputs()[i].value.index];
}

/// By value: whether binding reads its elements.
std::vector<bool> read_by_binding(const Block& block) {
  std::vector<bool> is_read(block.values.size());
  for (const Step& step : block.steps) {
    const Node& node = step.node();
    for (size_t i = 0; i < node.inputs.size() && !node.op.is<ops::ShapeOf>(); ++i) {
      if (node.inputs[i] && (step.is_size_arithmetic || node.op.is_size_input(i))) is_read[node.inputs[i].index] = true;
    }
  }
  return is_read;
}

/// Matches next = Slice(Concat(state, new frames...)), where the slice is the end of the window.
std::optional<BlockState::Sliding> sliding_form(const Graph& graph, const State& state,
                                                std::span<const std::int32_t> uses) {
  const Node* slice = graph.producer(state.write);
  if (slice == nullptr || !slice->op.is<ops::Slice>() || state.initial.size() == 0) return std::nullopt;
  const Node* concat = graph.producer(slice->inputs[0]);
  if (concat == nullptr || !concat->op.is<ops::Concat>() || concat->inputs[0] != state.read ||
      uses[state.read.index] != 1) {
    return std::nullopt;
  }
  const auto ranges = ops::Slice::ranges(graph.facts(slice->inputs));
  if (!ranges) return std::nullopt;
  const ValueId window = concat->outputs[0];
  for (size_t axis = 0; axis < ranges->size(); ++axis) {
    const auto& range = (*ranges)[axis];
    if (range.step != 1 || range.start + range.count != graph.shape(window)[axis]) return std::nullopt;
  }
  return BlockState::Sliding{window, concat->op.as<ops::Concat>()->axis.in(ranges->size())};
}

void find_lifetimes(Block& block) {
  for (size_t index = 0; index < block.steps.size(); ++index) {
    for (const Node& node : block.steps[index].nodes) {
      for (const ValueId input : node.inputs) {
        if (input) block.values[input.index].last_reader = index;
      }
      for (const ValueId output : node.outputs) block.values[output.index].producer = index;
    }
  }
  for (const ValueId output : block.outputs) block.values[output.index].last_reader = block.steps.size();
  for (const BlockState& state : block.states) block.values[state.write.index].last_reader = block.steps.size();
}

void find_destinations(Block& block) {
  for (size_t index = block.steps.size(); index-- > 0;) {
    const Step& step = block.steps[index];
    if (step.is_size_arithmetic) continue;
    const Node& node = step.node();
    const ValueInfo& result = block.value(node.outputs[0]);
    if (node.op.is<ops::Concat>()) {
      for (const ValueId input : node.inputs) block.values[input.index].destination = index;
    } else if ((node.op.is<ops::Transpose>() || ops::only_reshapes(node.op)) &&
               (result.destination || result.last_reader == block.steps.size())) {
      block.values[node.inputs[0].index].destination = index;
    }
  }
}

}  // namespace

ValueInfo value_info(const Graph& graph, ValueId value, WeightTable& weights) {
  const Fact& fact = graph.fact(value);
  Weight weight{fact.constant, encoded_value(graph, value)};
  return {.fact = {{fact.type.element, fact.type.shape, quantization_of(graph, value)}, {}, fact.symbolic},
          .weight = is_weight(graph, value) ? std::optional(weights.add(std::move(weight))) : std::nullopt,
          .names = graph.value(value).names,
          .label = source_name_of(graph, value)};
}

Block lower_block(Graph graph, const Device& device, std::vector<bool> size_inputs, bool computes_masks,
                  WeightTable& weights) {
  size_inputs.resize(graph.inputs().size());
  add_awaited_inputs(graph, size_inputs);
  graph = device.legalize(std::move(graph));
  const Fusion fusion = device.fusion();

  Block block{.values = std::vector<ValueInfo>(graph.value_count()),
              .steps = fuse(graph, SizeFlow(graph, size_inputs, computes_masks), fusion)};
  auto uses = count_uses(graph);
  // The parts of an encoded weight are not weights of their own.
  for (const Node& node : graph.nodes()) {
    if (!node.op.is<ops::DecodeWeights>()) continue;
    for (const ValueId part : node.inputs) --uses[part.index];
  }
  for (const Port& port : graph.inputs()) block.inputs.push_back(port.value);
  for (const Port& port : graph.outputs()) block.outputs.push_back(port.value);
  for (const State& state : graph.states()) {
    block.states.push_back({state.read, state.write, weights.add(state.initial), sliding_form(graph, state, uses)});
  }
  for (ValueId id{0}; id.index < std::ssize(block.values); ++id.index) {
    const bool is_unread_constant = uses[id.index] == 0 && graph.constant(id) != nullptr;
    block.values[id.index] = is_unread_constant ? ValueInfo{{graph.fact(id).type}} : value_info(graph, id, weights);
    block.is_open = block.is_open || !graph.shape(id).is_static();
  }
  const std::vector<bool> is_read = read_by_binding(block);
  for (size_t i = 0; i < size_inputs.size(); ++i) {
    block.is_size_input.push_back(size_inputs[i] && is_read[block.inputs[i].index]);
    block.is_open = block.is_open || block.is_size_input.back();
  }
  for (Step& step : block.steps) {
    if (const auto* custom = step.node().op.as<ops::Custom>()) step.host_kernel = custom->host;
    if (block.is_open) add_fallback(step, fusion);
  }
  find_lifetimes(block);
  find_destinations(block);
  return block;
}

std::unique_ptr<LoadedBlock> Device::compile(Graph graph) {
  WeightTable weights;
  Block block = lower_block(std::move(graph), *this, {}, is_host(), weights);
  return load(std::move(block), std::move(weights), *backend());
}

}  // namespace brink
