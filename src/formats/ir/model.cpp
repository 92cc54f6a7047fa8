#include <algorithm>

#include "base/limits.h"
#include "base/metadata_keys.h"
#include "formats/ir/element_types.h"
#include "formats/ir/model.h"
#include "formats/ir/old/upgrade.h"
#include "formats/ir/xml.h"

namespace brink::formats::ir {
namespace {

using pugi::xml_node;

/// Names are separated by commas, and a comma within one is written "\,".
std::vector<std::string> parse_names(std::string_view text) {
  std::vector<std::string> names(1);
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == ',') {
      names.emplace_back();
      continue;
    }
    if (text.substr(i, 2) == "\\,") ++i;
    names.back() += text[i];
  }
  std::erase(names, "");
  return names;
}

OutputPort parse_output(xml_node element) {
  OutputPort port{.element = parse_type(element.attribute("precision").value()),
                  .names = parse_names(element.attribute("names").value())};
  Dims dims;
  for (const xml_node dim : element.children("dim"))
    dims.push_back(parse_dim(dim.child_value()).value_or(Dim::unknown()));
  if (!dims.empty() && dims.size() <= limits::kRank) port.shape = std::move(dims);
  return port;
}

/// Turns the ids of layers or ports into their positions.
class Positions {
 public:
  Positions(xml_node parent, const char* kind) : kind_(kind) {
    for (const xml_node element : parent.children(kind)) {
      const int64_t id = integer_in(element, "id");
      if (!positions_.emplace(id, positions_.size()).second) throw InvalidModel("two {}s have the id {}", kind, id);
    }
  }

  size_t size() const { return positions_.size(); }
  size_t named_by(xml_node element, const char* attribute) const {
    const int64_t id = integer_in(element, attribute);
    const auto found = positions_.find(id);
    if (found == positions_.end()) {
      throw InvalidModel("an <{}> has {}=\"{}\", but there is no such {}", element.name(), attribute, id, kind_);
    }
    return found->second;
  }

 private:
  const char* kind_;
  std::map<int64_t, size_t> positions_;
};

Layers parse_layers(xml_node network, size_t depth);

std::optional<PortLink::Parts> parse_parts(xml_node link) {
  const Attributes given = attributes_of(link);
  if (!given.has("axis")) return std::nullopt;
  return PortLink::Parts{given.integer("axis"), given.integer("start", 0), given.integer("end", -1),
                         given.integer("stride", 1), given.integer("part_size", 1)};
}

Subnetwork parse_body(xml_node layer, const std::string& prefix, size_t depth) {
  if (depth >= limits::kSubgraphDepth) throw Unsupported("bodies are nested more than {} deep", limits::kSubgraphDepth);
  const xml_node network = layer.child((prefix + "body").c_str());
  const xml_node port_map = layer.child((prefix + "port_map").c_str());
  if (!network) throw InvalidModel("it has no <{}body>", prefix);
  Subnetwork body{parse_layers(network, depth + 1)};

  const Positions layers(network.child("layers"), "layer");
  const auto body_layer = [&](xml_node element, const char* attribute, std::string_view type) {
    const size_t index = layers.named_by(element, attribute);
    if (!body.layers[index].is(type)) throw InvalidModel("'{}' in its body is not a {}", body.layers[index].name, type);
    return index;
  };
  const auto serves = [](xml_node link, std::string_view purpose) {
    return link.attribute("purpose").value() == purpose;
  };

  const Positions inputs(layer.child("input"), "port");
  for (const xml_node link : port_map.children("input")) {
    const size_t parameter = body_layer(link, "internal_layer_id", "Parameter");
    if (serves(link, "current_iteration")) body.iteration_parameter = parameter;
    if (integer_in(link, "external_port_id") < 0) continue;
    body.inputs.push_back({inputs.named_by(link, "external_port_id"), parameter, parse_parts(link)});
  }
  // Some versions number an If's outputs from 0 and others by port id, so only their order counts.
  std::map<int64_t, PortLink> outputs;
  for (const xml_node link : port_map.children("output")) {
    const size_t result = body_layer(link, "internal_layer_id", "Result");
    if (serves(link, "execution_condition")) body.condition_result = result;
    const int64_t id = integer_in(link, "external_port_id");
    if (id >= 0) outputs[id] = {0, result, parse_parts(link)};
  }
  for (auto& [id, link] : outputs) {
    link.port = body.outputs.size();
    body.outputs.push_back(link);
  }
  for (const xml_node edge : layer.child("back_edges").children("edge")) {
    body.back_edges.push_back({body_layer(edge, "from-layer", "Result"), body_layer(edge, "to-layer", "Parameter")});
  }
  return body;
}

/// Old converters give a blob only its place in the file: it is a list, in the layer's precision.
Layer parse_blob(xml_node element, const Layer& layer) {
  Layer blob{element.name(), "Const", "", attributes_of(element)};
  if (blob.data.has("element_type")) return blob;
  auto type = parse_type(element.attribute("precision").value());
  if (!type && !layer.outputs.empty()) type = layer.outputs[0].element;
  if (!type) throw InvalidModel("its blob '{}' has no precision", blob.name);
  blob.data.add({"element_type", type_text(*type)});
  blob.data.add({"shape", blob.data.integer("size") / static_cast<int64_t>(size_of(*type))});
  return blob;
}

void parse_contents(xml_node element, Layer& layer, size_t depth) {
  if (layer.type.empty()) throw InvalidModel("it has no type");
  layer.data = attributes_of(element.child("data"));
  layer.output_names = parse_names(element.attribute("output_names").value());
  for (const xml_node port : element.child("output").children("port")) layer.outputs.push_back(parse_output(port));
  if (!lower_case(layer.version).starts_with("opset")) {
    for (const xml_node blob : element.child("blobs").children()) {
      if (blob.type() == pugi::node_element) layer.blobs.push_back(parse_blob(blob, layer));
    }
  }
  if (layer.is("If")) {
    for (const char* branch : {"then_", "else_"}) layer.bodies.push_back(parse_body(element, branch, depth));
  } else if (layer.is("Loop") || layer.is("TensorIterator")) {
    layer.bodies.push_back(parse_body(element, "", depth));
  }
}

Layers parse_layers(xml_node network, size_t depth) {
  const Positions positions(network.child("layers"), "layer");
  Layers layers;
  std::vector<Positions> inputs;
  std::vector<Positions> outputs;
  const Wire unconnected{positions.size()};
  for (const xml_node element : network.child("layers").children("layer")) {
    Layer& layer = layers.emplace_back(Layer{element.attribute("name").value(), element.attribute("type").value(),
                                             element.attribute("version").value()});
    try {
      parse_contents(element, layer, depth);
      layer.inputs.resize(inputs.emplace_back(element.child("input"), "port").size(), unconnected);
      outputs.emplace_back(element.child("output"), "port");
    } catch (const Error& error) {
      throw with_context(error, format("layer '{}'", layer.name));
    }
  }
  for (const xml_node edge : network.child("edges").children("edge")) {
    const size_t from = positions.named_by(edge, "from-layer");
    const size_t to = positions.named_by(edge, "to-layer");
    try {
      Wire& input = layers[to].inputs[inputs[to].named_by(edge, "to-port")];
      if (input != unconnected) throw InvalidModel("two edges end at one port");
      input = {from, outputs[from].named_by(edge, "from-port")};
    } catch (const Error& error) {
      throw with_context(error, format("from layer '{}' to '{}'", layers[from].name, layers[to].name));
    }
  }
  for (const Layer& layer : layers) {
    const auto loose = std::find(layer.inputs.begin(), layer.inputs.end(), unconnected);
    if (loose != layer.inputs.end()) {
      throw InvalidModel("layer '{}': no edge leads to its input {}", layer.name, loose - layer.inputs.begin());
    }
  }
  return layers;
}

void parse_metadata(xml_node group, const std::string& prefix, size_t depth,
                    std::map<std::string, std::string>& entries) {
  if (depth >= limits::kSubgraphDepth) return;
  for (const xml_node entry : group.children()) {
    if (entry.type() != pugi::node_element) continue;
    const std::string key = prefix + entry.attribute("name").as_string(entry.name());
    if (const pugi::xml_attribute value = entry.attribute("value")) entries[key] = value.value();
    parse_metadata(entry, key + "/", depth + 1, entries);
  }
}

[[noreturn]] void refuse_version(int64_t version) {
  throw Unsupported(
      "this is OpenVINO IR version {}, and brink reads versions 2 to 7, 10 and 11\n"
      "  hint: give brink the original ONNX, TensorFlow or TFLite model, or have OpenVINO save it as version 11",
      version);
}

}  // namespace

bool Layer::is(std::string_view other_type) const {
  return type.size() == other_type.size() && lower_case(type) == lower_case(other_type);
}

bool has_net_root(std::string_view bytes) {
  // The parser keeps what it read before the text broke off, in whatever encoding that is.
  constexpr size_t kLongestPrologBytes = 1 << 16;
  const size_t first = bytes.find_first_not_of(std::string_view(" \t\r\n\0\xEF\xBB\xBF\xFE\xFF", 10));
  if (first == std::string_view::npos || bytes[first] != '<') return false;
  pugi::xml_document start;
  start.load_buffer(bytes.data(), std::min(bytes.size(), kLongestPrologBytes));
  return lower_case(start.document_element().name()) == "net";
}

Document parse_document(std::string_view xml) {
  pugi::xml_document tree;
  if (const pugi::xml_parse_result result = tree.load_buffer(xml.data(), xml.size()); !result) {
    const std::string_view before = xml.substr(0, static_cast<size_t>(result.offset));
    throw InvalidModel("the XML is damaged or cut short at line {}: {}",
                       std::count(before.begin(), before.end(), '\n') + 1, lower_case(result.description()));
  }
  const xml_node net = tree.document_element();
  Document document{.name = net.attribute("name").value(),
                    .version = integer_in(net, "version"),
                    .weights_stamp = net.attribute("brink_weights").value()};
  if (document.version >= old::kFirstVersion && document.version <= old::kLastVersion) {
    old::upgrade_document(net);
    if (net.child("statistics").child("layer")) {
      document.metadata[kReadingNotice] =
          "the model's <statistics> are not used: its layers stay in float, where the Inference Engine chose 8 bits";
    }
  } else if (document.version != 10 && document.version != 11) {
    refuse_version(document.version);
  }
  document.layers = parse_layers(net, 0);
  parse_metadata(net.child("rt_info"), "", 0, document.metadata);
  return document;
}

}  // namespace brink::formats::ir
