#include "formats/tensorflow/read/endpoints.h"

#include <algorithm>
#include <unordered_set>

#include "base/errors.h"

namespace brink::formats::tensorflow {
namespace {

/// Up to this version of GraphDef, a placeholder's empty shape meant that nothing was known.
constexpr int64_t kLastVersionWithoutScalarPlaceholders = 21;

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_never_a_result(const NodeDef& node) {
  const std::string_view op = node.op;
  const std::string_view last_part = std::string_view(node.name).substr(node.name.rfind('/') + 1);
  return is_among(op, {"Const", "NoOp", "Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "Assert", "Switch",
                       "RefSwitch", "Exit", "PrintV2", "Save", "SaveV2", "SaveSlices", "InitializeTableV2"}) ||
         op.starts_with("Assign") || op.ends_with("Summary") ||
         is_among(last_part,
                  {"Const", "Assign", "NoOp", "Placeholder", "Assert", "switch_t", "switch_f", "pivot_t", "pivot_f"});
}

std::vector<Edge> unread_outputs(const std::vector<NodeDef>& nodes, bool controls_read) {
  std::unordered_set<std::string_view> read;
  for (const NodeDef& node : nodes) {
    for (const Edge& input : node.inputs) read.insert(input.node);
    if (controls_read) read.insert(node.controls.begin(), node.controls.end());
  }
  std::vector<Edge> outputs;
  for (const NodeDef& node : nodes) {
    if (read.contains(node.name) || is_never_a_result(node)) continue;
    for (size_t port = 0, count = output_count(node); port < count; ++port) outputs.push_back({node.name, port});
  }
  return outputs;
}

}  // namespace

size_t output_count(const NodeDef& node) {
  const std::string_view op = node.op;
  const auto counted = [&](std::string_view attribute) {
    const Ints count = node.attribute(attribute).integers();
    if (count.size() != 1 || count[0] < 0 || count[0] > static_cast<int64_t>(kMostPorts)) {
      throw InvalidModel("node '{}' ({}): its {} is {}", node.name, op, attribute, count);
    }
    return static_cast<size_t>(count[0]);
  };
  if (node.is_inlined || node.loop_body != nullptr ||
      is_among(op, {"IdentityN", "ShapeN", "While", "StatelessWhile"})) {
    return node.inputs.size();
  }
  if (is_among(op, {"Split", "SplitV"})) return counted("num_split");
  if (is_among(op, {"BlockLSTM", "BlockLSTMV2", "LSTMBlockCell"})) return 7;
  if (op == "Unpack") return counted("num");
  if (op == "CTCBeamSearchDecoder") return 3 * counted("top_paths") + 1;
  if (is_among(op, {"CombinedNonMaxSuppression", "CTCGreedyDecoder", "TFLite_Detection_PostProcess"})) return 4;
  if (is_among(op, {"If", "StatelessIf", "Case", "StatelessCase", "PartitionedCall", "StatefulPartitionedCall"})) {
    return node.attribute("Tout").types().size();
  }
  if (is_among(op, {"Switch", "RefSwitch", "TopK", "TopKV2", "MaxPoolWithArgmax", "NonMaxSuppressionV4"})) return 2;
  return op == "NonMaxSuppressionV5" ? 3 : 1;
}

std::vector<Edge> likely_outputs(const std::vector<NodeDef>& nodes) {
  std::vector<Edge> outputs = unread_outputs(nodes, true);
  return outputs.empty() ? unread_outputs(nodes, false) : outputs;
}

std::optional<TensorType> stated_type(const NodeDef& node, size_t port, int64_t producer_version) {
  std::optional<ElementType> element;
  for (const std::string_view key : {"T", "out_type", "dtype", "Tout", "output_types", "component_types"}) {
    const std::vector<DataType> types = node.attribute(key).types();
    if (port < types.size()) element = element_type(types[port]);
  }
  if (!element) return std::nullopt;

  Shape shape = Shape::unranked();
  for (const std::string_view key : {"_output_shapes", "output_shapes", "shape"}) {
    const std::vector<Shape> shapes = node.attribute(key).shapes();
    if (port >= shapes.size() || !shapes[port].is_ranked()) continue;
    const bool says_nothing = node.op == "Placeholder" && shapes[port].rank() == 0 &&
                              producer_version <= kLastVersionWithoutScalarPlaceholders;
    if (!says_nothing) shape = shapes[port];
  }
  return TensorType{*element, shape};
}

}  // namespace brink::formats::tensorflow
