#include "formats/onnx/model.h"

#include <algorithm>
#include <unordered_set>

#include "base/errors.h"
#include "base/limits.h"
#include "formats/common/encoding/wire.h"

namespace brink::formats::onnx {
namespace {

using wire::Field;
using wire::Message;

/// The last value of a length-delimited field.
std::optional<std::string_view> find_bytes(std::string_view message, std::uint32_t number) {
  std::optional<std::string_view> found;
  for (const Field& field : Message(message)) {
    if (field.number() == number) found = field.bytes();
  }
  return found;
}

std::string parse_domain(const Field& field) { return field.bytes() == "ai.onnx" ? "" : field.text(); }

void parse_opset(std::string_view bytes, int64_t& standard_version) {
  std::string domain;
  int64_t version = 0;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 1) domain = parse_domain(field);
    if (field.number() == 2) version = field.integer();
  }
  if (domain.empty()) standard_version = version;
}

std::vector<ValueInfoProto::Size> parse_shape(std::string_view bytes) {
  std::vector<ValueInfoProto::Size> sizes;
  for (const Field& dim : Message(bytes)) {
    if (dim.number() != 1) continue;
    ValueInfoProto::Size& size = sizes.emplace_back();
    for (const Field& field : Message(dim.bytes())) {
      // Some exporters write -1 for an open size.
      if (field.number() == 1 && field.integer() >= 0) size.value = field.integer();
      if (field.number() == 2) size.symbol = field.bytes();
    }
  }
  return sizes;
}

ValueInfoProto parse_value_info(std::string_view bytes) {
  ValueInfoProto info{.name = std::string(find_bytes(bytes, 1).value_or(""))};
  for (const Field& kind : Message(find_bytes(bytes, 2).value_or(""))) {
    if (kind.number() == 4 || kind.number() == 5 || kind.number() == 9) info.is_container = true;
    if (kind.number() != 1) continue;
    for (const Field& field : Message(kind.bytes())) {
      if (field.number() == 1) info.data_type = field.integer();
      if (field.number() == 2) info.shape = parse_shape(field.bytes());
    }
  }
  return info;
}

GraphProto parse_graph(std::string_view bytes, size_t depth);

AttributeProto parse_attribute(std::string_view bytes, size_t depth) {
  using Type = AttributeProto::Type;
  AttributeProto attribute{.encoded = bytes};
  // The oldest files have no type field, so the field that holds the value stands in for it.
  Type implied = Type::other;
  int64_t declared = 0;
  for (const Field& field : Message(bytes)) {
    const std::uint32_t number = field.number();
    if (number == 1) attribute.name = field.bytes();
    if (number == 2 || number == 7) field.append_to(attribute.reals);
    if (number == 3 || number == 8) field.append_to(attribute.integers);
    if (number == 4 || number == 5 || number == 9 || number == 22) attribute.bytes.push_back(field.bytes());
    if (number == 6) attribute.graph = std::make_shared<const GraphProto>(parse_graph(field.bytes(), depth + 1));
    if (number >= 2 && number <= 9) implied = static_cast<Type>(number - 1);
    if (number == 20) declared = field.integer();
    if (number == 21) attribute.reference = field.bytes();
  }
  attribute.type = declared > 0 && declared <= 11 ? static_cast<Type>(declared) : implied;
  // Writers of proto3 leave out a zero.
  if (attribute.type == Type::integer) attribute.integers.resize(1);
  if (attribute.type == Type::real) attribute.reals.resize(1);
  if (attribute.type == Type::text || attribute.type == Type::tensor || attribute.type == Type::sparse_tensor) {
    attribute.bytes.resize(1);
  }
  return attribute;
}

NodeProto parse_node(std::string_view bytes, size_t depth) {
  NodeProto node;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 1) node.inputs.push_back(field.text());
    if (field.number() == 2) node.outputs.push_back(field.text());
    if (field.number() == 3) node.name = field.text();
    if (field.number() == 4) node.op = field.text();
    if (field.number() == 5) node.attributes.push_back(parse_attribute(field.bytes(), depth));
    if (field.number() == 7) node.domain = parse_domain(field);
    if (field.number() == 8) node.overload = field.text();
  }
  return node;
}

std::vector<std::string> free_names(const GraphProto& graph) {
  std::unordered_set<std::string> seen{""};
  for (const ValueInfoProto& input : graph.inputs) seen.insert(input.name);
  for (const InitializerProto& initializer : graph.initializers) seen.insert(initializer.name);
  for (const NodeProto& node : graph.nodes) seen.insert(node.outputs.begin(), node.outputs.end());
  std::vector<std::string> names;
  const auto read = [&](const std::string& name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& name : node.inputs) read(name);
    for (const std::string& name : node.captures()) read(name);
  }
  for (const ValueInfoProto& output : graph.outputs) read(output.name);
  return names;
}

InitializerProto parse_initializer(std::string_view bytes, bool is_sparse) {
  const std::string_view named = is_sparse ? find_bytes(bytes, 1).value_or("") : bytes;
  return {std::string(find_bytes(named, 8).value_or("")), bytes, is_sparse};
}

GraphProto parse_graph(std::string_view bytes, size_t depth) {
  if (depth > limits::kSubgraphDepth) {
    throw Unsupported("subgraphs nest deeper than the limit of {}", limits::kSubgraphDepth);
  }
  GraphProto graph;
  for (const Field& field : Message(bytes)) {
    const std::uint32_t number = field.number();
    if (number == 1) graph.nodes.push_back(parse_node(field.bytes(), depth));
    if (number == 2) graph.name = field.text();
    if (number == 5 || number == 15) graph.initializers.push_back(parse_initializer(field.bytes(), number == 15));
    if (number == 11) graph.inputs.push_back(parse_value_info(field.bytes()));
    if (number == 12) graph.outputs.push_back(parse_value_info(field.bytes()));
    if (number == 13) graph.value_infos.push_back(parse_value_info(field.bytes()));
  }
  std::unordered_set<std::string> stored;
  for (const InitializerProto& initializer : graph.initializers) stored.insert(initializer.name);
  std::erase_if(graph.inputs, [&](const ValueInfoProto& input) { return stored.contains(input.name); });
  if (depth > 0) graph.captures = free_names(graph);
  return graph;
}

FunctionProto parse_function(std::string_view bytes) {
  FunctionProto function;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 1) function.body.name = field.text();
    if (field.number() == 4) function.body.inputs.push_back({field.text()});
    if (field.number() == 5) function.body.outputs.push_back({field.text()});
    if (field.number() == 7) function.body.nodes.push_back(parse_node(field.bytes(), 0));
    if (field.number() == 9) parse_opset(field.bytes(), function.opset);
    if (field.number() == 10) function.domain = parse_domain(field);
    if (field.number() == 11) function.defaults.push_back(parse_attribute(field.bytes(), 0));
    if (field.number() == 13) function.overload = field.text();
  }
  return function;
}

OnnxHeader::Port parse_port(std::string_view bytes) {
  const ValueInfoProto info = parse_value_info(bytes);
  OnnxHeader::Port port{info.name};
  if (!info.shape) return port;
  for (const auto& [value, symbol] : *info.shape) port.shape.push_back({value, std::string(value ? "" : symbol)});
  return port;
}

}  // namespace

const AttributeProto* NodeProto::find(std::string_view attribute) const {
  for (const AttributeProto& candidate : attributes) {
    if (candidate.name == attribute) return &candidate;
  }
  return nullptr;
}

std::vector<std::string> NodeProto::captures() const {
  std::vector<std::string> names;
  for (const AttributeProto& attribute : attributes) {
    if (attribute.graph) names.insert(names.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::pair<std::string, std::string> parse_entry(std::string_view bytes) {
  return {std::string(find_bytes(bytes, 1).value_or("")), std::string(find_bytes(bytes, 2).value_or(""))};
}

ModelProto parse_model(std::string_view bytes) {
  ModelProto model{.encoded = bytes};
  int64_t ir_version = 0;
  bool has_graph = false;
  bool has_opsets = false;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 1) ir_version = field.integer();
    if (field.number() == 7) model.graph = parse_graph(field.bytes(), 0);
    if (field.number() == 8) parse_opset(field.bytes(), model.opset);
    if (field.number() == 14) model.metadata.insert(parse_entry(field.bytes()));
    if (field.number() == 25) model.functions.push_back(parse_function(field.bytes()));
    has_graph = has_graph || field.number() == 7;
    has_opsets = has_opsets || field.number() == 8;
  }
  // Opsets came with IR version 3.
  if (!has_graph || (!has_opsets && ir_version >= 3)) {
    throw InvalidModel("the file is truncated or damaged: it has no {}\n  hint: download or export the model again",
                       has_graph ? "opset" : "graph");
  }
  if (!has_opsets) model.opset = 1;
  return model;
}

OnnxHeader parse_header(std::string_view bytes) {
  // A description of the wrong wire type is no reason to refuse a model: protobuf takes it for an unknown field.
  OnnxHeader header;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 5 && field.type() == wire::Type::varint) header.model_version = field.integer();
    if (field.type() != wire::Type::bytes) continue;
    if (field.number() == 2) header.producer_name = field.text();
    if (field.number() == 4) header.domain = field.text();
    if (field.number() == 6) header.description = field.text();
  }
  for (const Field& field : Message(find_bytes(bytes, 7).value_or(""))) {
    if (field.type() != wire::Type::bytes) continue;
    if (field.number() == 2) header.graph_name = field.text();
    if (field.number() == 10) header.graph_description = field.text();
    if (field.number() == 11) header.inputs.push_back(parse_port(field.bytes()));
    if (field.number() == 12) header.outputs.push_back(parse_port(field.bytes()));
  }
  return header;
}

}  // namespace brink::formats::onnx
