#include "formats/tensorflow/model.h"

#include <algorithm>
#include <cstring>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "formats/common/encoding/wire.h"

namespace brink::formats::tensorflow {
namespace {

using wire::Field;
using wire::Message;

/// The fields of AttrValue. Its ListValue uses the same numbers, except that functions are field 9.
enum AttributeField : std::uint8_t {
  kList = 1,
  kText,
  kInteger,
  kReal,
  kBoolean,
  kType,
  kShape,
  kTensor,
  kPlaceholder,
  kFunction
};

/// A reference to a variable has the number of its type plus this.
constexpr int64_t kReferenceOffset = 100;

std::vector<Field> values_of(std::string_view attribute, AttributeField kind) {
  std::vector<Field> values;
  for (const Field& field : Message(attribute)) {
    if (field.number() == kPlaceholder) throw Unsupported("one of its attributes is a parameter of its function");
    if (field.number() == kind) values.push_back(field);
    if (field.number() != kList) continue;
    for (const Field& item : Message(field.bytes())) {
      if (item.number() == (kind == kFunction ? 9U : std::uint32_t{kind})) values.push_back(item);
    }
  }
  return values;
}

/// The elements that a TensorProto lists one by one.
Tensor listed_elements(std::string_view bytes, ElementType type) {
  std::vector<float> floats;
  std::vector<double> doubles;
  Ints integers;
  for (const Field& field : Message(bytes)) {
    const std::uint32_t number = field.number();
    if (number == 5) field.append_to(floats);
    if (number == 6) field.append_to(doubles);
    if (number == 7 || number == 10 || number == 11 || number == 13 || number == 16 || number == 17) {
      field.append_to(integers);
    }
  }
  if (type == ElementType::f32) return Tensor::of({std::ssize(floats)}, floats);
  if (type == ElementType::f64) return Tensor::of({std::ssize(doubles)}, doubles);
  if (!is_float(type)) return from_integers(type, {std::ssize(integers)}, integers);
  // The 16-bit floats are listed as their bits.
  const Tensor bits = from_integers(ElementType::u16, {std::ssize(integers)}, integers);
  return Tensor::copy_of(type, bits.shape(), {bits.data(), bits.size_bytes()});
}

/// The outputs of operators that have several, by the names that a function's nodes use for them.
std::optional<size_t> first_port(std::string_view op, std::string_view output) {
  static constexpr std::pair<std::string_view, std::string_view> kOutputs[] = {
      {"FusedBatchNorm", "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
      {"TopK", "values indices"},
      {"Unique", "y idx count"},
      {"Switch", "output_false output_true"},
      {"Merge", "output value_index"},
      {"MaxPoolWithArgmax", "output argmax"},
      {"NonMaxSuppressionV4", "selected_indices valid_outputs"},
      {"NonMaxSuppressionV5", "selected_indices selected_scores valid_outputs"},
      {"CombinedNonMaxSuppression", "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
      {"TensorArrayV3", "handle flow"},
      {"TensorListPopBack", "output_handle tensor"},
      {"CTC", "decoded_indices decoded_values decoded_shape log_probability"},
      {"BlockLSTM", "i cs f o ci co h"},
      {"LSTMBlockCell", "i cs f o ci co h"},
  };
  for (const auto& [family, outputs] : kOutputs) {
    if (!op.starts_with(family)) continue;
    const std::vector<std::string> names = split(outputs, ' ');
    if (const auto found = std::ranges::find(names, output); found != names.end()) return found - names.begin();
  }
  return std::nullopt;
}

/// The port of item `index` of the node's output that is called `output`.
size_t port_of(NodeDef& node, const std::string& output, size_t index) {
  if (const auto first = first_port(node.op, output)) {
    // A beam search has one of each kind of output for each path.
    const Ints paths = node.op == "CTCBeamSearchDecoder" ? node.attribute("top_paths").integers() : Ints();
    return *first * (paths.empty() ? 1 : std::clamp<size_t>(paths[0], 1, kMostPorts)) + index;
  }
  std::vector<std::string>& names = node.output_names;
  const std::string name = format("{}:{}", output, index);
  if (const auto known = std::ranges::find(names, name); known != names.end()) return known - names.begin();
  const auto is_alike = [&](const std::string& other) { return other.empty() || other.starts_with(output + ":"); };
  const size_t port = std::ranges::all_of(names, is_alike) ? index : names.size();
  names.resize(std::max(names.size(), port + 1));
  names[port] = name;
  return port;
}

void parse_function(std::string_view bytes, Library& library) {
  FunctionDef function;
  const std::string_view signature = bytes_of(bytes, 1);
  const std::string name(bytes_of(signature, 1));
  std::map<std::string_view, std::string_view> returns;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 3) function.nodes.push_back(parse_node(field.bytes()));
    if (field.number() == 4) returns[bytes_of(field.bytes(), 1)] = bytes_of(field.bytes(), 2);
    if (field.number() == 6) function.effects.emplace_back(bytes_of(field.bytes(), 2));
  }
  std::map<std::string_view, NodeDef*> by_name;
  for (NodeDef& node : function.nodes) by_name[node.name] = &node;

  // "argument", or "node:output:index".
  const auto resolve = [&](std::string_view text) {
    Edge edge = parse_edge(text);
    if (const size_t colon = edge.node.find(':'); colon != std::string::npos) {
      const auto node = by_name.find(text.substr(0, colon));
      if (node != by_name.end()) edge.port = port_of(*node->second, edge.node.substr(colon + 1), edge.port);
      edge.node.resize(colon);
    }
    return edge;
  };
  for (NodeDef& node : function.nodes) {
    for (Edge& input : node.inputs) input = resolve(input.node);
  }
  for (const Field& field : Message(signature)) {
    if (field.number() == 2) function.arguments.emplace_back(bytes_of(field.bytes(), 1));
    if (field.number() == 3) function.results.push_back(resolve(returns[bytes_of(field.bytes(), 1)]));
  }
  library[name] = std::move(function);
}

/// The real and imaginary parts that a complex TensorProto lists.
Tensor listed_pairs(std::string_view bytes, ElementType type) {
  std::vector<float> singles;
  std::vector<double> parts;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 9) field.append_to(singles);
    if (field.number() == 12) field.append_to(parts);
  }
  parts.insert(parts.end(), singles.begin(), singles.end());
  if (parts.size() % 2 != 0) throw InvalidModel("a complex constant lists {} parts", parts.size());
  return from_reals(type, {std::ssize(parts)}, parts);
}

}  // namespace

DataType data_type_of(int64_t number) {
  return static_cast<DataType>(number > kReferenceOffset ? number - kReferenceOffset : number);
}

std::string_view bytes_of(std::string_view message, std::uint32_t number) {
  std::string_view bytes;
  for (const Field& field : Message(message)) {
    if (field.number() == number) bytes = field.bytes();
  }
  return bytes;
}

int64_t integer_of(std::string_view message, std::uint32_t number) {
  int64_t value = 0;
  for (const Field& field : Message(message)) {
    if (field.number() == number) value = field.integer();
  }
  return value;
}

Shape parse_shape(std::string_view bytes) {
  if (integer_of(bytes, 3) != 0) return Shape::unranked();
  Dims dims;
  for (const Field& field : Message(bytes)) {
    if (field.number() != 2) continue;
    if (dims.size() == limits::kRank) throw Unsupported("a shape is past the limit of rank {}", limits::kRank);
    const int64_t size = integer_of(field.bytes(), 1);
    dims.push_back(size < 0 ? Dim::unknown() : Dim(size));
  }
  return dims;
}

std::optional<ElementType> element_type(DataType type) {
  using enum ElementType;
  static constexpr std::pair<int, ElementType> kTypes[] = {
      {1, f32}, {2, f64},  {3, i32},   {4, u8},   {5, i16},  {6, i8},   {9, i64},  {10, boolean}, {11, i8},
      {12, u8}, {13, i32}, {14, bf16}, {15, i16}, {16, u16}, {17, u16}, {19, f16}, {22, u32},     {23, u64}};
  for (const auto& [number, element] : kTypes) {
    if (number == static_cast<int>(type)) return element;
  }
  return std::nullopt;
}

ElementType supported_type(DataType type) {
  if (const auto element = element_type(type)) return *element;
  if (type == DataType::invalid) throw InvalidModel("it has no element type");
  if (type == DataType{7}) throw Unsupported("brink has no string tensors");
  if (is_complex(type)) throw Unsupported("brink takes no complex inputs");
  throw Unsupported("brink has no tensors of TensorFlow's type number {}", static_cast<int>(type));
}

bool Attribute::is_list() const { return !bytes_of(bytes_, kList).empty(); }
bool Attribute::is_tensor() const { return !bytes_of(bytes_, kTensor).empty(); }

Ints Attribute::integers() const {
  Ints values;
  for (const AttributeField kind : {kInteger, kBoolean}) {
    for (const Field& field : values_of(bytes_, kind)) field.append_to(values);
  }
  return values;
}

std::vector<float> Attribute::reals() const {
  std::vector<float> values;
  for (const Field& field : values_of(bytes_, kReal)) field.append_to(values);
  return values;
}

std::vector<std::string> Attribute::texts() const {
  std::vector<std::string> values;
  for (const Field& field : values_of(bytes_, kText)) values.push_back(field.text());
  return values;
}

std::vector<DataType> Attribute::types() const {
  Ints numbers;
  for (const Field& field : values_of(bytes_, kType)) field.append_to(numbers);
  std::vector<DataType> values;
  for (const int64_t number : numbers) values.push_back(data_type_of(number));
  return values;
}

std::vector<Shape> Attribute::shapes() const {
  std::vector<Shape> values;
  for (const Field& field : values_of(bytes_, kShape)) values.push_back(parse_shape(field.bytes()));
  return values;
}

std::vector<std::string> Attribute::functions() const {
  std::vector<std::string> values;
  for (const Field& field : values_of(bytes_, kFunction)) values.emplace_back(bytes_of(field.bytes(), 1));
  return values;
}

Tensor Attribute::tensor(const MappedFile& file) const {
  const std::string_view bytes = bytes_of(bytes_, kTensor);
  const DataType stored = data_type_of(integer_of(bytes, 1));
  const ElementType type = !is_complex(stored) ? supported_type(stored) : part_type(stored);
  const Shape shape = parse_shape(bytes_of(bytes, 2));
  if (!shape.is_static()) throw InvalidModel("a constant has the shape {}", shape);
  Ints sizes = shape.sizes();
  if (is_complex(stored)) sizes.push_back(2);
  if (const std::string_view content = bytes_of(bytes, 4); !content.empty()) {
    if (type != ElementType::boolean) return file.tensor(type, sizes, content);
    return converted(file.tensor(ElementType::u8, sizes, content), type);
  }

  // A short list goes on with its last value, and an empty one stands for zeros.
  const Tensor listed = is_complex(stored) ? listed_pairs(bytes, type) : listed_elements(bytes, type);
  if (listed.size() == product(sizes)) return listed.reshaped(sizes);
  Tensor tensor(type, sizes);
  if (listed.size() > tensor.size()) throw InvalidModel("a constant of {} lists {} values", tensor, listed.size());
  if (listed.size() == 0) return tensor;
  std::memcpy(tensor.data(), listed.data(), listed.size_bytes());
  const size_t width = size_of(type) * (is_complex(stored) ? 2 : 1);
  for (size_t at = listed.size_bytes(); at < tensor.size_bytes(); at += width) {
    std::memcpy(tensor.data() + at, tensor.data() + at - width, width);
  }
  return tensor;
}

std::vector<std::string> Attribute::tensor_texts() const {
  std::vector<std::string> texts;
  for (const Field& field : Message(bytes_of(bytes_, kTensor))) {
    if (field.number() == 8) texts.push_back(field.text());
  }
  return texts;
}

std::string Edge::name() const { return port == 0 ? node : format("{}:{}", node, port); }

Attribute NodeDef::attribute(std::string_view key) const {
  for (const auto& [given, value] : attributes) {
    if (given == key) return value;
  }
  return Attribute();
}

DataType NodeDef::type(std::string_view key) const {
  const std::vector<DataType> types = attribute(key).types();
  return types.empty() ? DataType::invalid : types[0];
}

Edge parse_edge(std::string_view text) {
  const size_t colon = text.rfind(':');
  const auto port = colon == std::string_view::npos ? std::nullopt : parse_integer(text.substr(colon + 1));
  if (!port || *port < 0 || *port >= static_cast<int64_t>(kMostPorts)) return {std::string(text)};
  return {std::string(text.substr(0, colon)), static_cast<size_t>(*port)};
}

NodeDef parse_node(std::string_view bytes) {
  NodeDef node;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 1) node.name = field.text();
    if (field.number() == 2) node.op = field.text();
    if (field.number() == 3 && field.bytes().starts_with('^')) {
      node.controls.emplace_back(field.bytes().substr(1));
    } else if (field.number() == 3) {
      node.inputs.push_back({field.text()});
    }
    if (field.number() == 5) {
      node.attributes.emplace_back(bytes_of(field.bytes(), 1), Attribute(bytes_of(field.bytes(), 2)));
    }
  }
  if (node.name.empty() || node.op.empty()) throw InvalidModel("a node has no name or no operator");
  return node;
}

GraphDef parse_graph_def(std::string_view bytes) {
  GraphDef graph;
  for (const Field& field : Message(bytes)) {
    if (field.number() == 1) graph.nodes.push_back(parse_node(field.bytes()));
    if (field.number() == 4) graph.producer_version = integer_of(field.bytes(), 1);
    if (field.number() != 2) continue;
    graph.encoded_library = field.bytes();
    for (const Field& entry : Message(field.bytes())) {
      if (entry.number() == 1) parse_function(entry.bytes(), graph.library);
    }
  }
  for (NodeDef& node : graph.nodes) {
    for (Edge& input : node.inputs) input = parse_edge(input.node);
  }
  return graph;
}

}  // namespace brink::formats::tensorflow
