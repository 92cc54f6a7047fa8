#include "formats/onnx/read/ml/labels.h"

#include <algorithm>

#include "base/json/json.h"
#include "formats/common/encoding/encoder.h"
#include "formats/common/encoding/wire.h"
#include "formats/onnx/ml_domain.h"
#include "formats/onnx/read/ml/scores.h"

namespace brink::formats::onnx {
namespace {

using Type = AttributeProto::Type;

bool is_ml(const NodeProto& node, std::string_view op) { return node.domain == kMlDomain && node.op == op; }

bool has_texts(const NodeProto& node, std::string_view name) {
  const AttributeProto* found = node.find(name);
  return found != nullptr && found->type == Type::texts && !found->bytes.empty();
}

bool holds_strings(const InitializerProto& initializer) {
  for (const wire::Field& field : wire::Message(initializer.encoded)) {
    if (field.number() == 2 && !initializer.is_sparse) return field.integer() == kStringDataType;
  }
  return false;
}

/// The attribute that says in integers what the node's strings for its first output say. Empty if it has none.
std::string_view integer_attribute(const NodeProto& node) {
  if (is_ml(node, "LabelEncoder")) {
    return has_texts(node, "values_strings") && !has_texts(node, "keys_strings") ? "values_int64s" : "";
  }
  if (!has_texts(node, "classlabels_strings")) return "";
  if (is_ml(node, "TreeEnsembleClassifier")) return "classlabels_int64s";
  return is_ml(node, "LinearClassifier") || is_ml(node, "SVMClassifier") ? "classlabels_ints" : "";
}

/// How many of its first inputs the node only moves to its output.
size_t moved_inputs(const NodeProto& node) {
  constexpr std::string_view kMoves[] = {"Flatten", "Gather",  "GatherElements", "Identity", "Reshape",
                                         "Slice",   "Squeeze", "Transpose",      "Unsqueeze"};
  if (node.inputs.empty() || node.outputs.size() != 1) return 0;
  if (!node.domain.empty()) return is_ml(node, "ArrayFeatureExtractor") ? 1 : 0;
  if (node.op == "Concat") return node.inputs.size();
  const AttributeProto* to = node.op == "Cast" ? node.find("to") : nullptr;
  return std::ranges::count(kMoves, node.op) > 0 || (to != nullptr && to->integers == Ints{kStringDataType}) ? 1 : 0;
}

std::string keys_as_json(const NodeProto& zip) {
  if (has_texts(zip, "classlabels_strings")) return Json(zip.find("classlabels_strings")->bytes).compact();
  const AttributeProto* keys = zip.find("classlabels_int64s");
  return Json(keys != nullptr ? std::vector<int64_t>(keys->integers) : std::vector<int64_t>()).compact();
}

ValueIds zipped_matrix(NodeReader& n) {
  const size_t keys = std::max(n.texts("classlabels_strings").size(), integer_view(n, "classlabels_int64s").size());
  const ValueId rows = sample_rows(n, ElementType::f32);
  if (provably_different(n.shape(rows)[1], static_cast<int64_t>(keys))) {
    throw InvalidModel("it has {} keys for an input of shape {}", keys, n.shape(rows));
  }
  return {ops::reshape(
      n, rows, ops::concat(n, {ops::size_of_axis(n, rows, 0), ops::integers(n, {static_cast<int64_t>(keys)})}, 0))};
}

}  // namespace

Labels::Labels(GraphProto& graph) {
  if (std::ranges::none_of(graph.nodes, [](const NodeProto& node) { return node.domain == kMlDomain; })) return;
  find_sources(graph);
  keep_those_that_only_travel(graph);
  for (NodeProto& node : graph.nodes) {
    if (!node.outputs.empty() && tensors_.contains(node.outputs[0])) rewrite(node);
  }
  for (InitializerProto& initializer : graph.initializers) {
    if (tensors_.contains(initializer.name) && holds_strings(initializer)) rewrite(initializer);
  }
}

void Labels::find_sources(const GraphProto& graph) {
  for (const InitializerProto& initializer : graph.initializers) {
    if (holds_strings(initializer)) tensors_[initializer.name];
  }
  for (const NodeProto& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    if (is_ml(node, "ZipMap")) tensors_[node.outputs[0]] = keys_as_json(node);
    if (!integer_attribute(node).empty()) tensors_[node.outputs[0]];
    const auto source = moved_inputs(node) > 0 ? tensors_.find(node.inputs[0]) : tensors_.end();
    if (source != tensors_.end() && !source->second) tensors_[node.outputs[0]];
  }
}

void Labels::keep_those_that_only_travel(const GraphProto& graph) {
  // What one node moves must be rewritten on both of its sides, or on neither.
  std::unordered_multimap<std::string, std::string> ties;
  std::vector<std::string> dropped;
  for (const NodeProto& node : graph.nodes) {
    const size_t moved = moved_inputs(node) > 0 && tensors_.contains(node.outputs[0]) ? moved_inputs(node) : 0;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto input = tensors_.find(node.inputs[i]);
      if (i < moved && input != tensors_.end() && !input->second) {
        ties.insert({{node.inputs[i], node.outputs[0]}, {node.outputs[0], node.inputs[i]}});
        continue;
      }
      if (i < moved) dropped.push_back(node.outputs[0]);
      if (input != tensors_.end()) dropped.push_back(node.inputs[i]);
    }
    for (std::string& name : node.captures()) dropped.push_back(std::move(name));
  }
  for (size_t i = 0; i < dropped.size(); ++i) {
    if (tensors_.erase(dropped[i]) == 0) continue;
    for (auto [tie, end] = ties.equal_range(dropped[i]); tie != end; ++tie) dropped.push_back(tie->second);
  }
}

int64_t Labels::place_of(std::string_view text) {
  const auto [entry, is_new] = places_.emplace(text, std::ssize(strings_));
  if (is_new) strings_.emplace_back(text);
  return entry->second;
}

void Labels::rewrite(NodeProto& node) {
  const auto replace = [&](std::string_view old_name, std::string_view name, Type type, Ints values) {
    std::erase_if(node.attributes, [&](const AttributeProto& old) { return old.name == old_name || old.name == name; });
    node.attributes.push_back({.name = name, .type = type, .integers = std::move(values)});
  };
  if (is_ml(node, "ZipMap")) node.domain = "brink.labels";
  if (node.op == "Cast") replace("to", "to", Type::integer, {data_type(ElementType::i64)});
  const std::string_view name = integer_attribute(node);
  if (name.empty()) return;
  const bool is_encoder = node.op == "LabelEncoder";
  const std::string_view old_name = is_encoder ? "values_strings" : "classlabels_strings";
  Ints places;
  for (const std::string_view text : node.find(old_name)->bytes) places.push_back(place_of(text));
  replace(old_name, name, Type::integers, std::move(places));
  if (!is_encoder) return;
  const AttributeProto* given = node.find("default_string");
  const int64_t fallback = place_of(given != nullptr && given->type == Type::text ? given->bytes[0] : "_Unused");
  replace("default_string", "default_int64", Type::integer, {fallback});
}

void Labels::rewrite(InitializerProto& initializer) {
  Ints sizes;
  Encoder tensor;
  for (const wire::Field& field : wire::Message(initializer.encoded)) {
    if (field.number() == 1) field.append_to(sizes);
    if (field.number() == 6) tensor.integer(7, place_of(field.bytes()));
  }
  for (const int64_t size : sizes) tensor.integer(1, size);
  tensor.integer(2, data_type(ElementType::i64)).text(8, initializer.name);
  initializer.encoded = encoded_.emplace_back(tensor.bytes());
}

void Labels::describe_outputs(Graph& graph) const {
  for (const Port& port : graph.outputs()) {
    const auto found = tensors_.find(port.name);
    if (found == tensors_.end()) continue;
    const std::optional<std::string>& keys = found->second;
    graph.info.metadata[keys ? keys_entry(port.name) : strings_entry(port.name)] =
        keys ? *keys : Json(strings_).compact();
  }
}

void add_ml_maps(Translations& table) {
  table["ai.onnx.ml.ZipMap"] = [](NodeReader&) -> ValueIds {
    throw Unsupported("brink can only pass its maps on to the model's outputs");
  };
  table["brink.labels.ZipMap"] = zipped_matrix;
}

}  // namespace brink::formats::onnx
