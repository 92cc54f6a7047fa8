#include "extract.h"

#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/errors.h"

namespace brink::ort {
namespace {

using Message = protozero::pbf_writer;

// The fields of onnx.proto's messages.
namespace model_field {
enum : std::uint8_t { ir_version = 1, graph = 7, opset_import = 8 };
}
namespace opset_field {
enum : std::uint8_t { domain = 1, version = 2 };
}
namespace graph_field {
enum : std::uint8_t { node = 1, initializer = 5, input = 11, output = 12 };
}
namespace node_field {
enum : std::uint8_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7 };
}
namespace attribute_field {
enum : std::uint8_t { name = 1, f = 2, i = 3, s = 4, t = 5, floats = 7, ints = 8, strings = 9, type = 20 };
}
namespace tensor_field {
enum : std::uint8_t { dims = 1, data_type = 2, name = 8, raw_data = 9 };
}
namespace value_field {
enum : std::uint8_t { name = 1, type = 2, tensor_type = 1, elem_type = 1, shape = 2, dim = 1, dim_value = 1 };
}
/// AttributeProto.AttributeType
namespace attribute_type {
enum : std::uint8_t { real = 1, integer = 2, text = 3, tensor = 4, reals = 6, integers = 7, texts = 8 };
}

/// Protobuf's limit, less room for the nodes.
constexpr size_t kMostWeightBytes = (size_t{1} << 31) - (size_t{1} << 26);

void write_tensor(Message message, const std::string& name, const OrtValue* value) {
  const Tensor tensor = view_of(value);
  const Owned<OrtTensorTypeAndShapeInfo> info(get(api->GetTensorTypeAndShape, value),
                                              api->ReleaseTensorTypeAndShapeInfo);
  for (const int64_t size : tensor.shape()) message.add_int64(tensor_field::dims, size);
  message.add_int32(tensor_field::data_type, get(api->GetTensorElementType, info.get()));
  message.add_string(tensor_field::name, name);
  message.add_bytes(tensor_field::raw_data, reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes());
}

template <class T>
std::vector<T> read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  // Given no room, it fails and says how much it needs.
  size_t bytes = 0;
  T none{};
  const Owned<OrtStatus> too_small(api->ReadOpAttr(attribute, type, &none, 0, &bytes), api->ReleaseStatus);
  std::vector<T> items(bytes / sizeof(T));
  if (bytes > 0) require(api->ReadOpAttr(attribute, type, items.data(), bytes, &bytes));
  return items;
}

void write_attribute(Message message, const OrtOpAttr* attribute) {
  namespace field = attribute_field;
  const std::string name = get(api->OpAttr_GetName, attribute);
  message.add_string(field::name, name);
  const OrtOpAttrType type = get(api->OpAttr_GetType, attribute);
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    const bool is_list = type == ORT_OP_ATTR_INTS;
    message.add_int32(field::type, is_list ? attribute_type::integers : attribute_type::integer);
    for (const auto x : read_attribute<int64_t>(attribute, type))
      message.add_int64(is_list ? field::ints : field::i, x);
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    const bool is_list = type == ORT_OP_ATTR_FLOATS;
    message.add_int32(field::type, is_list ? attribute_type::reals : attribute_type::real);
    for (const auto x : read_attribute<float>(attribute, type))
      message.add_float(is_list ? field::floats : field::f, x);
  } else if (type == ORT_OP_ATTR_STRING) {
    const auto text = read_attribute<char>(attribute, type);
    message.add_int32(field::type, attribute_type::text);
    message.add_string(field::s, std::string(text.begin(), text.end()));
  } else if (type == ORT_OP_ATTR_STRINGS) {
    // Each ends in a zero byte.
    const auto texts = read_attribute<char>(attribute, type);
    message.add_int32(field::type, attribute_type::texts);
    for (auto start = texts.begin(); start < texts.end();) {
      const auto end = std::find(start, texts.end(), '\0');
      message.add_string(field::strings, std::string(start, end));
      start = end == texts.end() ? end : end + 1;
    }
  } else if (type == ORT_OP_ATTR_TENSOR) {
    const Owned<OrtValue> value(get(api->OpAttr_GetTensorAttributeAsOrtValue, attribute), api->ReleaseValue);
    message.add_int32(field::type, attribute_type::tensor);
    write_tensor({message, field::t}, name, value.get());
  } else {
    throw Unsupported("ONNX Runtime does not hand over the attribute '{}'", name);
  }
}

void write_node(Message message, const NodeView& node) {
  for (const std::string& name : node.inputs) message.add_string(node_field::input, name);
  for (const std::string& name : node.outputs) message.add_string(node_field::output, name);
  message.add_string(node_field::name, node.name);
  message.add_string(node_field::op_type, node.op);
  message.add_string(node_field::domain, get(api->Node_GetDomain, node.handle));
  for (const OrtOpAttr* attribute : get_list(api->Node_GetNumAttributes, api->Node_GetAttributes, node.handle)) {
    write_attribute({message, node_field::attribute}, attribute);
  }
}

void write_value(Message message, const std::string& name, const ValueView& value) {
  message.add_string(value_field::name, name);
  Message type(message, value_field::type);
  Message tensor(type, value_field::tensor_type);
  tensor.add_int32(value_field::elem_type, value.type);
  if (!value.shape) return;
  // A scalar's shape and an open size are empty messages, which a nested writer would drop.
  std::string shape;
  for (const int64_t size : *value.shape) {
    std::string dim;
    if (size >= 0) Message(dim).add_int64(value_field::dim_value, size);
    Message(shape).add_message(value_field::dim, dim);
  }
  tensor.add_message(value_field::shape, shape);
}

void write_graph(Message message, const GraphView& graph, const NodeSet& set, const std::vector<std::string>& outputs) {
  std::set<std::string_view> weights;
  size_t weight_bytes = 0;
  for (const size_t index : set) {
    write_node({message, graph_field::node}, graph.nodes[index]);
    for (const std::string& name : graph.nodes[index].inputs) {
      if (name.empty() || graph.values.at(name).constant == nullptr || !weights.insert(name).second) continue;
      const OrtValue* value = get(api->ValueInfo_GetInitializerValue, graph.values.at(name).constant);
      weight_bytes += view_of(value).size_bytes();
      if (weight_bytes > kMostWeightBytes) throw Unsupported("the provider takes at most 2 GB of weights in one piece");
      write_tensor({message, graph_field::initializer}, name, value);
    }
  }
  for (const std::string& name : graph.inputs_of(set)) {
    write_value({message, graph_field::input}, name, graph.values.at(name));
  }
  for (const std::string& name : outputs) write_value({message, graph_field::output}, name, graph.values.at(name));
}

void write_opsets(Message& model, const OrtGraph* graph) {
  const size_t count = get(api->Graph_GetNumOperatorSets, graph);
  std::vector<const char*> domains(count);
  std::vector<int64_t> versions(count);
  require(api->Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
  for (size_t i = 0; i < count; ++i) {
    Message opset(model, model_field::opset_import);
    opset.add_string(opset_field::domain, domains[i]);
    opset.add_int64(opset_field::version, versions[i]);
  }
}

}  // namespace

std::string extract(const GraphView& graph, const NodeSet& set, const std::vector<std::string>& outputs) {
  std::string bytes;
  Message model(bytes);
  model.add_int64(model_field::ir_version, get(api->Graph_GetOnnxIRVersion, graph.handle));
  write_opsets(model, graph.handle);
  write_graph({model, model_field::graph}, graph, set, outputs);
  return bytes;
}

}  // namespace brink::ort
