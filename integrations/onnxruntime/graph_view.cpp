#include "graph_view.h"

#include <algorithm>
#include <set>

namespace brink::ort {
namespace {

ValueView describe_value(const OrtValueInfo* info) {
  ValueView value{.constant = get(api->ValueInfo_IsConstantInitializer, info) ? info : nullptr};
  // It is an error to ask for a type that was not inferred.
  const OrtTypeInfo* type = nullptr;
  const Owned<OrtStatus> failure(api->GetValueInfoTypeInfo(info, &type), api->ReleaseStatus);
  const OrtTensorTypeAndShapeInfo* tensor = nullptr;
  if (!failure && type != nullptr && get(api->GetOnnxTypeFromTypeInfo, type) == ONNX_TYPE_TENSOR) {
    tensor = get(api->CastTypeInfoToTensorInfo, type);
  }
  if (tensor == nullptr) return value;
  value.type = get(api->GetTensorElementType, tensor);
  if (api->TensorTypeAndShape_HasShape(tensor)) {
    value.shape = get_list(api->GetDimensionsCount, api->GetDimensions, tensor);
  }
  return value;
}

bool is_among(const NodeSet& set, size_t node) { return std::binary_search(set.begin(), set.end(), node); }

}  // namespace

std::vector<std::string> names_of(const std::vector<const OrtValueInfo*>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const OrtValueInfo* value : values) names.emplace_back(value ? get(api->GetValueInfoName, value) : "");
  return names;
}

GraphView::GraphView(const OrtGraph* graph)
    : handle(graph),
      path(get(api->Graph_GetModelPath, graph)),
      is_inner(get(api->Graph_GetParentNode, graph) != nullptr) {
  if (path.empty()) path = "the session's model";
  const auto enter = [&](const std::vector<const OrtValueInfo*>& infos, bool is_written) {
    std::vector<std::string> names = names_of(infos);
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty()) continue;
      if (!values.contains(names[i])) values[names[i]] = describe_value(infos[i]);
      if (is_written) {
        values[names[i]].producer = nodes.size();
      } else {
        values[names[i]].readers.push_back(nodes.size());
      }
    }
    return names;
  };
  for (const OrtNode* node : get_list(api->Graph_GetNumNodes, api->Graph_GetNodes, graph)) {
    NodeView view{.handle = node,
                  .name = get(api->Node_GetName, node),
                  .op = get(api->Node_GetOperatorType, node),
                  .inputs = enter(get_list(api->Node_GetNumInputs, api->Node_GetInputs, node), false),
                  .outputs = enter(get_list(api->Node_GetNumOutputs, api->Node_GetOutputs, node), true),
                  .captures = enter(get_list(api->Node_GetNumImplicitInputs, api->Node_GetImplicitInputs, node), false),
                  .has_subgraphs = get(api->Node_GetNumSubgraphs, node) > 0};
    for (const std::string& output : view.outputs) {
      if (view.name.empty()) view.name = output;
    }
    nodes.push_back(std::move(view));
  }
  for (const std::string& name : names_of(get_list(api->Graph_GetNumOutputs, api->Graph_GetOutputs, graph))) {
    if (values.contains(name)) values[name].is_graph_output = true;
  }
}

std::vector<std::string> GraphView::inputs_of(const NodeSet& set) const {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const size_t node : set) {
    for (const std::string& name : nodes[node].inputs) {
      if (name.empty() || !seen.insert(name).second) continue;
      const ValueView& value = values.at(name);
      if (value.constant == nullptr && !(value.producer && is_among(set, *value.producer))) names.push_back(name);
    }
  }
  return names;
}

std::vector<std::string> GraphView::outputs_of(const NodeSet& set) const {
  std::vector<std::string> names;
  for (const size_t node : set) {
    for (const std::string& name : nodes[node].outputs) {
      if (name.empty()) continue;
      const ValueView& value = values.at(name);
      const auto is_outside = [&](size_t reader) { return !is_among(set, reader); };
      if (value.is_graph_output || std::ranges::any_of(value.readers, is_outside)) names.push_back(name);
    }
  }
  return names;
}

}  // namespace brink::ort
