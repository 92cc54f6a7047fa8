#include "formats/ir/read/translator.h"

#include <algorithm>
#include <array>

#include "formats/ir/element_types.h"
#include "formats/ir/old/layer_reader.h"
#include "formats/ir/old/upgrade.h"
#include "formats/ir/reader.h"
#include "graph/operators/custom.h"

namespace brink::formats::ir {
namespace {

constexpr std::array kFamilies{control_flow_translations, detection_translations, elementwise_translations,
                               indexing_translations,     reduction_translations, sequence_translations,
                               shape_translations,        signal_translations,    layer_translations,
                               random_translations,       region_translations};

std::optional<int64_t> opset_of(const Layer& layer) {
  constexpr std::string_view kPrefix = "opset";
  if (layer.version == old::kLayerVersion) return 1;
  const std::string version = lower_case(trim(layer.version));
  if (version.empty()) throw InvalidModel("it has no version");
  if (version.starts_with(kPrefix)) return parse_integer(std::string_view(version).substr(kPrefix.size()));
  // The converters of 2020 wrote these before they joined an opset.
  const bool early =
      layer.is("MVN") || layer.is("ReorgYolo") || layer.is("GRUCell") || layer.is("RNNCell") || layer.is("ROIPooling");
  return early && version == "experimental" ? std::optional(2) : std::nullopt;
}

TensorType parameter_type(const Layer& layer, int64_t version) {
  try {
    const auto element = parse_type(layer.data.text("element_type"));
    if (!element) layer.data.refuse("element_type");
    // In version 10, f16 is only how the weights are stored.
    return {version == 10 && is_half(*element) ? ElementType::f32 : *element, layer.data.shape("shape")};
  } catch (const Error& error) {
    throw with_context(error, format("input '{}'", layer.name));
  }
}

}  // namespace

NetworkTranslator::NetworkTranslator(const Document& document, const WeightsReader& weights, const Layers& layers,
                                     const ReadOptions& options)
    : document_(&document),
      weights_(&weights),
      layers_(&layers),
      has_chosen_outputs_(!options.outputs.empty()),
      body_options_(options.for_body()),
      names_(document, layers, options) {
  add_operations();
}

Graph NetworkTranslator::read_model(const Document& document, const WeightsReader& weights,
                                    const ReadOptions& options) {
  const Layers& layers = document.layers;
  NetworkTranslator reader(document, weights, layers, options);
  reader.variables_.emplace();
  reader.order_assignments();
  reader.source_.name = document.name;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].is("Parameter")) reader.add_parameter(i, parameter_type(layers[i], document.version));
    if (!layers[i].is("Result")) continue;
    const std::string tensor = reader.add_result(i);
    reader.source_.outputs.emplace_back(reader.names_.output_name(layers[i]), tensor);
  }
  if (reader.source_.outputs.empty() && options.outputs.empty()) throw InvalidModel("the model has no Result layer");
  Graph graph = import_graph(reader.source_, reader, options);
  reader.variables_->check(graph);
  return graph;
}

Graph NetworkTranslator::read_body(const Subnetwork& body, const std::vector<std::pair<size_t, TensorType>>& parameters,
                                   const std::vector<size_t>& results) const {
  NetworkTranslator reader(*document_, *weights_, body.layers, body_options_);
  for (const auto& [layer, type] : parameters) reader.add_parameter(layer, type);
  for (const size_t layer : results) {
    reader.source_.outputs.emplace_back(format("{}", reader.source_.outputs.size()), reader.add_result(layer));
  }
  return import_graph(reader.source_, reader, body_options_);
}

ValueIds NetworkTranslator::read_layer(NodeReader& n) {
  static const auto readers = [] {
    std::unordered_map<std::string, Translation> by_type;
    for (const auto family : kFamilies) {
      for (const Translation& reader : family()) by_type.emplace(lower_case(reader.type), reader);
    }
    return by_type;
  }();
  const auto reader = readers.find(lower_case(n.layer.type));
  if (reader == readers.end()) throw Unsupported("{}", kNoSuchOperator);
  if (n.data.word("auto_broadcast", "") == "pdpd") n.data.refuse("auto_broadcast");
  if (!n.data.has(kWorkaround)) return reader->second(n);
  if (n.data.integer(kWorkaround) != kWorkaroundVersion) n.data.refuse(kWorkaround);
  return {n[n.layer.is("Select") ? 2 : 0]};
}

Variables& NetworkTranslator::variables() {
  if (!variables_) throw Unsupported("brink keeps no state inside a body");
  return *variables_;
}

void NetworkTranslator::add_parameter(size_t layer, TensorType type) {
  if ((*layers_)[layer].outputs.size() != 1) throw InvalidModel("input '{}' needs one port", (*layers_)[layer].name);
  source_.inputs.emplace_back(names_[{layer}], std::move(type));
}

std::string NetworkTranslator::add_result(size_t layer) {
  const Layer& result = (*layers_)[layer];
  if (result.inputs.size() != 1) throw InvalidModel("output '{}' needs one port", result.name);
  const Wire wire = result.inputs[0];
  const auto declared = (*layers_)[wire.layer].outputs[wire.port].element;
  if (!declared || !is_half(*declared)) return names_[wire];
  add_node(layer, {names_.fresh(result.name)});
  return source_.nodes.back().outputs[0];
}

void NetworkTranslator::add_operations() {
  for (size_t i = 0; i < layers_->size(); ++i) {
    const Layer& layer = (*layers_)[i];
    read_wires_.insert(layer.inputs.begin(), layer.inputs.end());
    std::vector<std::string> outputs;
    for (size_t port = 0; port < layer.outputs.size(); ++port) {
      wires_[outputs.emplace_back(names_[{i, port}])] = {i, port};
    }
    if (layer.is("Const") || layer.is("Constant")) {
      source_.constants.insert(source_.constants.end(), outputs.begin(), outputs.end());
    } else if (!layer.is("Parameter") && !layer.is("Result")) {
      add_node(i, std::move(outputs));
    }
  }
}

/// No output depends on an Assign. It is imported all the same, and after the ReadValue that opens its variable.
void NetworkTranslator::order_assignments() {
  std::unordered_map<std::string, std::string> values;
  for (size_t i = 0; i < layers_->size(); ++i) {
    const Layer& layer = (*layers_)[i];
    if (layer.is("ReadValue") && !layer.outputs.empty())
      values.emplace(layer.data.text("variable_id", ""), names_[{i}]);
  }
  for (size_t node = 0; node < node_layers_.size(); ++node) {
    const Layer& layer = (*layers_)[node_layers_[node]];
    const auto value = layer.is("Assign") ? values.find(layer.data.text("variable_id", "")) : values.end();
    if (value == values.end()) continue;
    source_.nodes[node].inputs.push_back(value->second);
    source_.effects.push_back(node);
  }
}

void NetworkTranslator::add_node(size_t layer, std::vector<std::string> outputs) {
  const Layer& source = (*layers_)[layer];
  SourceNode node{{source.name, source.type}, {}, std::move(outputs)};
  for (const Wire input : source.inputs) node.inputs.push_back(names_[input]);
  source_.nodes.push_back(std::move(node));
  node_layers_.push_back(layer);
}

ValueIds NetworkTranslator::translate(size_t index, Builder& builder, const ValueIds& inputs) {
  const size_t position = node_layers_[index];
  const Layer& layer = (*layers_)[position];
  if (layer.is("Result")) {
    // What was computed in f32 narrows again as it leaves the model.
    const Wire wire = layer.inputs[0];
    const bool narrows = layers_ == &document_->layers && document_->version > 10;
    return {
        ops::cast(builder, inputs[0], narrows ? *(*layers_)[wire.layer].outputs[wire.port].element : ElementType::f32)};
  }
  const auto opset = opset_of(layer);
  if (!opset) throw Unsupported("{}: it is a custom layer from '{}'", kNoSuchOperator, layer.version);

  NodeReader n{*this, builder, layer, layer.data, *opset};
  for (const ValueId input : inputs) n.inputs.push_back(widened(builder, input));
  for (size_t port = 0; port < layer.outputs.size(); ++port) {
    n.wanted.push_back(has_chosen_outputs_ || read_wires_.contains({position, port}));
  }
  const ValueIds outputs = layer.version == old::kLayerVersion ? old::read_layer(n) : read_layer(n);
  name_outputs(position, builder.graph(), outputs);
  return outputs;
}

void NetworkTranslator::name_outputs(size_t layer, Graph& graph, const ValueIds& outputs) const {
  for (size_t port = 0; port < std::min(outputs.size(), (*layers_)[layer].outputs.size()); ++port) {
    if (!outputs[port]) continue;
    graph.add_name(outputs[port], {names_[{layer, port}]});
    for (const std::string& alias : names_.aliases({layer, port})) {
      if (!wires_.contains(alias)) graph.add_name(outputs[port], {alias});
    }
  }
}

std::shared_ptr<const ops::SourceOperator> NetworkTranslator::source_operator(size_t index) {
  const Layer& layer = (*layers_)[node_layers_[index]];
  if (layer.is("Result") || layer.is("ReadValue") || layer.is("Assign")) return nullptr;
  if (!layer.bodies.empty()) throw Unsupported("a custom operator cannot have a body");
  ops::SourceOperator op{layer.type, opset_of(layer) ? "" : layer.version};
  for (const Attribute& attribute : layer.data.items()) {
    op.attributes.push_back(ops::CustomAttribute::parsed(attribute.name, attribute.text));
  }
  for (const Layer& blob : layer.blobs) {
    const Tensor tensor = weights_->read(blob);
    op.attributes.push_back(ops::CustomAttribute::of_tensor(
        blob.name, is_half(tensor.type()) ? converted(tensor, ElementType::f32) : tensor));
  }
  return std::make_shared<const ops::SourceOperator>(std::move(op));
}

ValueIds NetworkTranslator::emit_custom(size_t index, Builder& builder, const ops::Custom& op, const ValueIds& inputs) {
  ValueIds operands;
  for (const ValueId input : inputs) operands.push_back(widened(builder, input));
  const ValueIds outputs = builder.emit_all(op, std::move(operands));
  name_outputs(node_layers_[index], builder.graph(), outputs);
  return outputs;
}

Tensor NetworkTranslator::constant(const std::string& name) {
  const Layer& layer = (*layers_)[wires_.at(name).layer];
  try {
    return weights_->read(layer);
  } catch (const Error& error) {
    throw with_context(error, format("constant '{}'", layer.name));
  }
}

std::optional<TensorType> NetworkTranslator::declared_type(const std::string& name) const {
  const auto wire = wires_.find(name);
  if (wire == wires_.end()) return std::nullopt;
  const OutputPort& port = (*layers_)[wire->second.layer].outputs[wire->second.port];
  if (!port.element) return std::nullopt;
  return TensorType{is_half(*port.element) ? ElementType::f32 : *port.element, port.shape};
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names{"Parameter", "Const", "Constant", "Result"};
  for (const auto family : kFamilies) {
    for (const Translation& reader : family()) names.emplace_back(reader.type);
  }
  return names;
}

}  // namespace brink::formats::ir
