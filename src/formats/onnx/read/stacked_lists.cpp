#include "formats/onnx/read/stacked_lists.h"

#include <algorithm>

namespace brink::formats::onnx {
namespace {

/// A Loop's inputs and its body's start with a count and a condition; the body's outputs with the condition alone.
constexpr int64_t kControls = 2;

bool is_a(const NodeProto& node, std::string_view op) { return node.op == op && node.domain.empty(); }

int64_t count_reads(const GraphProto& graph, const std::string& name) {
  int64_t count = std::count_if(graph.outputs.begin(), graph.outputs.end(),
                                [&](const ValueInfoProto& output) { return output.name == name; });
  for (const NodeProto& node : graph.nodes) {
    const std::vector<std::string> captures = node.captures();
    count += std::count(node.inputs.begin(), node.inputs.end(), name);
    count += std::count(captures.begin(), captures.end(), name);
  }
  return count;
}

/// The node that stacks the sequence `name`, if nothing else reads it.
NodeProto* sole_stacker(GraphProto& graph, const std::string& name) {
  const auto found = std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const NodeProto& node) {
    const AttributeProto* new_axis = node.find("new_axis");
    return is_a(node, "ConcatFromSequence") && node.inputs == std::vector{name} && new_axis != nullptr &&
           new_axis->integers == Ints{1};
  });
  return found != graph.nodes.end() && count_reads(graph, name) == 1 ? &*found : nullptr;
}

/// The body with its carried sequence `index` replaced by a last output, if all it does is to append one item to it.
std::optional<GraphProto> with_item_as_output(GraphProto body, int64_t index) {
  const std::string before = body.inputs[kControls + index].name;
  const std::string after = body.outputs[1 + index].name;
  const auto append = std::find_if(body.nodes.begin(), body.nodes.end(), [&](const NodeProto& node) {
    return is_a(node, "SequenceInsert") && node.inputs.size() == 2 && node.inputs[0] == before &&
           node.outputs == std::vector{after};
  });
  if (append == body.nodes.end() || count_reads(body, before) != 1 || count_reads(body, after) != 1) return {};
  body.outputs.emplace_back().name = append->inputs[1];
  body.nodes.erase(append);
  body.inputs.erase(body.inputs.begin() + kControls + index);
  body.outputs.erase(body.outputs.begin() + 1 + index);
  return body;
}

void stack_list(GraphProto& graph, NodeProto& loop, AttributeProto& body, int64_t index) {
  const size_t inputs = loop.inputs.size();
  if (body.graph->inputs.size() != inputs || body.graph->outputs.size() != loop.outputs.size() + 1 ||
      loop.outputs.size() + kControls < inputs) {
    return;
  }
  const bool starts_empty = std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const NodeProto& node) {
    return is_a(node, "SequenceEmpty") && node.outputs == std::vector{loop.inputs[kControls + index]};
  });
  NodeProto* stacker = starts_empty ? sole_stacker(graph, loop.outputs[index]) : nullptr;
  auto new_body = stacker != nullptr ? with_item_as_output(*body.graph, index) : std::nullopt;
  if (!new_body) return;
  body.graph = std::make_shared<const GraphProto>(*std::move(new_body));
  body.encoded = {};
  loop.inputs.erase(loop.inputs.begin() + kControls + index);
  std::rotate(loop.outputs.begin() + index, loop.outputs.begin() + index + 1, loop.outputs.end());
  stacker->domain = "brink.stacked";
}

}  // namespace

void stack_lists_in_loops(GraphProto& graph) {
  for (NodeProto& node : graph.nodes) {
    if (!is_a(node, "Loop") || node.attributes.size() != 1 || !node.attributes[0].graph) continue;
    for (int64_t index = std::ssize(node.inputs) - kControls - 1; index >= 0; --index) {
      stack_list(graph, node, node.attributes[0], index);
    }
  }
}

}  // namespace brink::formats::onnx
