#include <algorithm>
#include <cctype>
#include <pugixml.hpp>

#include "formats/ir/element_types.h"
#include "formats/ir/model.h"

// A layer's id is its position. Its inputs are ports 0 to n - 1, and its outputs continue from n.
namespace brink::formats::ir {
namespace {

using pugi::xml_node;

xml_node append(xml_node parent, const std::string& name, const Attributes& attributes = {}) {
  xml_node element = parent.append_child(name.c_str());
  for (const Attribute& attribute : attributes.items()) {
    element.append_attribute(attribute.name.c_str()).set_value(attribute.text.c_str());
  }
  return element;
}

std::string names_text(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ",") + join(split(name, ','), "\\,");
  return text;
}

void append_port(xml_node parent, size_t id, const OutputPort& port, bool named) {
  const std::string_view nibbles = port.element == ElementType::i8 ? "I4" : "U4";
  Attributes attributes{{"id", id}, {"precision", port.has_4_bits ? nibbles : precision_text(port.element.value())}};
  if (named && !port.names.empty()) attributes.add({"names", names_text(port.names)});
  xml_node element = append(parent, "port", attributes);
  if (!port.shape.is_ranked()) return;
  for (const Dim& dim : port.shape.dims()) {
    element.append_child("dim").text().set(static_cast<long long>(dim.known().value_or(-1)));
  }
}

void append_link(xml_node port_map, const char* side, const PortLink& link, size_t first_id) {
  Attributes attributes{{"external_port_id", first_id + link.port}, {"internal_layer_id", link.body_layer}};
  if (link.parts) {
    attributes.add({"axis", link.parts->axis});
    attributes.add({"start", link.parts->start});
    attributes.add({"end", link.parts->end});
    attributes.add({"stride", link.parts->stride});
    attributes.add({"part_size", link.parts->size});
  }
  append(port_map, side, attributes);
}

void append_layers(xml_node network, const Layers& layers);

void append_body(xml_node element, const Layer& layer, const Subnetwork& body, const std::string& prefix) {
  const xml_node port_map = append(element, prefix + "port_map");
  for (const PortLink& link : body.inputs) append_link(port_map, "input", link, 0);
  for (const PortLink& link : body.outputs) append_link(port_map, "output", link, layer.inputs.size());
  const auto append_special = [&](const char* side, std::optional<size_t> body_layer, std::string_view purpose) {
    if (!body_layer) return;
    append(port_map, side, {{"external_port_id", -1}, {"internal_layer_id", *body_layer}, {"purpose", purpose}});
  };
  append_special("input", body.iteration_parameter, "current_iteration");
  append_special("output", body.condition_result, "execution_condition");
  if (!layer.is("If")) {
    const xml_node edges = append(element, "back_edges");
    for (const auto& edge : body.back_edges)
      append(edges, "edge", {{"from-layer", edge.result}, {"to-layer", edge.parameter}});
  }
  append_layers(append(element, prefix + "body"), body.layers);
}

void append_layer(xml_node list, const Layers& layers, size_t id) {
  const Layer& layer = layers[id];
  Attributes attributes{{"id", id}, {"name", layer.name}, {"type", layer.type}, {"version", layer.version}};
  if (!layer.output_names.empty()) attributes.add({"output_names", names_text(layer.output_names)});
  const xml_node element = append(list, "layer", attributes);
  if (!layer.data.items().empty()) append(element, "data", layer.data);
  if (layer.decompresses) append(append(element, "rt_info"), "attribute", {{"name", "decompression"}, {"version", 0}});

  size_t port_id = 0;
  if (!layer.inputs.empty()) {
    const xml_node ports = append(element, "input");
    for (const Wire input : layer.inputs) append_port(ports, port_id++, layers[input.layer].outputs[input.port], false);
  }
  if (!layer.outputs.empty()) {
    const xml_node ports = append(element, "output");
    for (const OutputPort& output : layer.outputs) append_port(ports, port_id++, output, true);
  }
  if (!layer.blobs.empty()) {
    const xml_node blobs = append(element, "blobs");
    for (const Layer& blob : layer.blobs) append(blobs, blob.name, blob.data);
  }
  for (size_t i = 0; i < layer.bodies.size(); ++i) {
    append_body(element, layer, layer.bodies[i], !layer.is("If") ? "" : i == 0 ? "then_" : "else_");
  }
}

void append_layers(xml_node network, const Layers& layers) {
  const xml_node list = append(network, "layers");
  const xml_node edges = append(network, "edges");
  for (size_t id = 0; id < layers.size(); ++id) {
    append_layer(list, layers, id);
    for (size_t port = 0; port < layers[id].inputs.size(); ++port) {
      const Wire from = layers[id].inputs[port];
      append(edges, "edge",
             {{"from-layer", from.layer},
              {"from-port", layers[from.layer].inputs.size() + from.port},
              {"to-layer", id},
              {"to-port", port}});
    }
  }
}

/// Every version of OpenVINO reads a key that is an element's name. Other keys need the newer <info name="...">.
xml_node append_entry(xml_node group, const std::string& key) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-'; };
  const bool is_name =
      std::isalpha(static_cast<unsigned char>(key[0])) != 0 && std::all_of(key.begin(), key.end(), is_plain);
  return is_name ? append(group, key) : append(group, "info", {{"name", key}});
}

void append_metadata(xml_node root, const std::map<std::string, std::string>& metadata) {
  std::map<std::string, xml_node> groups;
  for (const auto& [key, value] : metadata) {
    // One level of nesting, as in "model_info/labels", unless the group's name is itself a key.
    const size_t slash = key.find('/');
    const std::string group = key.substr(0, slash);
    const bool nested = slash != std::string::npos && !group.empty() && !metadata.contains(group);
    if (nested && !groups.contains(group)) groups[group] = append_entry(root, group);
    xml_node entry = nested ? append_entry(groups[group], key.substr(slash + 1)) : append_entry(root, key);
    entry.append_attribute("value").set_value(value.c_str());
  }
}

class FileWriter final : public pugi::xml_writer {
 public:
  explicit FileWriter(OutputFile& file) : file_(&file) {}
  void write(const void* data, size_t size) override { file_->write({static_cast<const char*>(data), size}); }

 private:
  OutputFile* file_;
};

}  // namespace

void print_document(const Document& document, OutputFile& file) {
  pugi::xml_document tree;
  // The stamp is not in <rt_info>, which OpenVINO would copy into a pair of its own making.
  const xml_node net = append(
      tree, "net", {{"name", document.name}, {"version", document.version}, {"brink_weights", document.weights_stamp}});
  append_layers(net, document.layers);
  if (!document.metadata.empty()) append_metadata(append(net, "rt_info"), document.metadata);
  FileWriter writer(file);
  tree.save(writer, "\t", pugi::format_default, pugi::encoding_utf8);
}

}  // namespace brink::formats::ir
