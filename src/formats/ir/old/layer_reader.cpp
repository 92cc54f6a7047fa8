#include "formats/ir/old/layer_reader.h"

#include <algorithm>

#include "formats/ir/read/translator.h"

namespace brink::formats::ir::old {
namespace {

Ints port_sizes(const Layer& layer, size_t port) {
  if (port >= layer.outputs.size()) throw InvalidModel("output {} is missing", port);
  const Shape& shape = layer.outputs[port].shape;
  return shape.is_ranked() ? shape.sizes() : Ints{};
}

Ints without_ones(Ints sizes) {
  erase_if(sizes, [](int64_t size) { return size == 1; });
  return sizes;
}

/// Ports often have axes of size 1 that mean nothing, as there were hardly any scalars.
ValueId with_port_sizes(Builder& b, ValueId y, const Ints& sizes) {
  const Shape& shape = b.shape(y);
  if (compatible(shape, sizes)) return y;
  if (shape.is_static() && without_ones(shape.sizes()) == without_ones(sizes)) return ops::reshape(b, y, sizes);
  throw InvalidModel(
      "it gives {}, but its port says {}\n  hint: if sizes in the file were edited, take the original and use {}",
      shape, sizes, Remedy::input_shape);
}

}  // namespace

ValueIds read_layer(NodeReader& n) {
  static const auto readers = [] {
    std::unordered_map<std::string, Translation> by_type;
    for (const auto family : {arithmetic_translations, detector_translations, movement_translations,
                              recurrent_translations, window_translations}) {
      for (const Translation& reader : family()) by_type.emplace(lower_case(reader.type), reader);
    }
    return by_type;
  }();
  const auto reader = readers.find(lower_case(n.layer.type));
  if (reader == readers.end()) throw Unsupported("{}", kNoSuchOperator);
  Builder& b = n.b;
  const ValueId x = n[0];
  if (n.layer.outputs.empty()) throw InvalidModel("it has no output");
  bool has_file_sizes = true;
  for (size_t i = 0; n.has(i); ++i) has_file_sizes = has_file_sizes && b.shape(n[i]) == Shape(input_sizes(n, i));

  // The engine converted between layers of different precisions, and had no booleans.
  if (is_float(n.layer.outputs[0].element.value_or(ElementType::f32))) n.inputs[0] = ops::cast(b, x, ElementType::f32);
  ValueIds outputs = reader->second(n);
  for (size_t port = 0; port < std::min(outputs.size(), n.layer.outputs.size()); ++port) {
    ValueId& y = outputs[port];
    if (!y) continue;
    y = ops::cast(b, y, n.layer.outputs[port].element.value_or(ElementType::f32));
    if (has_file_sizes) y = with_port_sizes(b, y, output_sizes(n, port));
  }
  return outputs;
}

Ints input_sizes(const NodeReader& n, size_t input) {
  if (input >= n.layer.inputs.size()) throw InvalidModel("input {} is missing", input);
  const Wire wire = n.layer.inputs[input];
  return port_sizes(n.network.layer_at(wire), wire.port);
}

Ints output_sizes(const NodeReader& n, size_t port) { return port_sizes(n.layer, port); }

bool is_stored(const NodeReader& n, size_t input) { return n.network.layer_at(n.layer.inputs.at(input)).is("Const"); }

const Layer* find_blob(const Layer& layer, std::string_view name) {
  const auto found = std::ranges::find(layer.blobs, name, &Layer::name);
  return found == layer.blobs.end() ? nullptr : &*found;
}

const Layer& blob_of(const Layer& layer, std::string_view name) {
  const Layer* blob = find_blob(layer, name);
  if (blob == nullptr) throw InvalidModel("it has no {}", name);
  return *blob;
}

ValueId read_blob(Builder& b, const WeightsReader& weights, const Layer& blob, Ints sizes) {
  const Tensor values = weights.read(blob);
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    *open = values.size() / std::max<int64_t>(product(sizes), 1);
  }
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < 1; }) || product(sizes) != values.size())
    throw InvalidModel("its <{}> has {} numbers, but it needs {}", blob.name, values.size(), sizes);
  return ops::cast(b, widened(b, b.constant(values.reshaped(sizes))), ElementType::f32);
}

ValueId read_blob(NodeReader& n, std::string_view name, Ints sizes) {
  return read_blob(n.b, n.network.weights(), blob_of(n.layer, name), std::move(sizes));
}

ValueId channel_blob(NodeReader& n, std::string_view name) {
  const int64_t length = blob_of(n.layer, name).data.integer("shape");
  if (length == 1) return read_blob(n, name, {});
  const Ints x = input_sizes(n);
  // The converter left TensorFlow's tensors of three axes with their channels last.
  if (x.size() == 3 && length != x[1] && length == x[2]) return read_blob(n, name, {length});
  Ints sizes(std::max<size_t>(x.size(), 2) - 1, 1);
  if (!x.empty()) sizes[0] = x[x.size() > 1 ? 1 : 0];
  return read_blob(n, name, sizes);
}

ValueId layer_weights(NodeReader& n, const Ints& sizes) {
  if (!n.has(1)) return read_blob(n, "weights", sizes);
  const ValueId weights = ops::cast(n.b, n[1], ElementType::f32);
  return n.b.shape(weights) == Shape(sizes) ? weights : ops::reshape(n.b, weights, sizes);
}

ValueId layer_biases(NodeReader& n, int64_t count) {
  if (n.has(2)) return ops::reshape(n.b, ops::cast(n.b, n[2], ElementType::f32), Ints{count});
  return find_blob(n.layer, "biases") != nullptr ? read_blob(n, "biases", {count}) : ValueId{};
}

ValueIds read_as(NodeReader& n, std::string_view type, ValueIds inputs, Attributes changes) {
  for (const Attribute& attribute : n.data.items()) changes.add(attribute);
  const Layer layer{n.layer.name, std::string(type), "opset1", std::move(changes), {}, n.layer.outputs};
  NodeReader later{n.network, n.b, layer, layer.data, 1, std::move(inputs), n.wanted};
  return NetworkTranslator::read_layer(later);
}

}  // namespace brink::formats::ir::old
