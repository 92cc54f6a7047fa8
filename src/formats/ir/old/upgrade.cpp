#include "formats/ir/old/upgrade.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "formats/ir/element_types.h"
#include "formats/ir/xml.h"

namespace brink::formats::ir::old {
namespace {

using pugi::xml_node;

/// The id of a layer, and that of one of its ports.
using PortId = std::pair<int64_t, int64_t>;

xml_node child_of(xml_node parent, const char* name) {
  const xml_node child = parent.child(name);
  return child ? child : parent.append_child(name);
}

void set_all(xml_node element, std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) {
    element.remove_attribute(attribute.name.c_str());
    element.append_attribute(attribute.name.c_str()).set_value(attribute.text.c_str());
  }
}

bool has_type(xml_node layer, std::string_view type) { return lower_case(layer.attribute("type").value()) == type; }
void retype(xml_node layer, std::string_view type) { set_all(layer, {{"type", type}, {"version", "opset1"}}); }

Ints sizes_of(xml_node port) {
  Ints sizes;
  for (const xml_node dim : port.children("dim")) {
    const auto size = parse_integer(dim.child_value());
    if (!size || *size < 1) throw InvalidModel("a port has the size '{}'", trim(dim.child_value()).substr(0, 80));
    sizes.push_back(*size);
  }
  if (sizes.size() > limits::kRank) throw Unsupported("rank {} is past the limit of {}", sizes.size(), limits::kRank);
  return sizes;
}

xml_node only_output(xml_node layer) {
  const xml_node port = layer.child("output").child("port");
  if (!port || port.next_sibling("port")) throw InvalidModel("it needs one output port");
  return port;
}

/// The ids give the order of the operands.
void sort_ports(xml_node list) {
  std::multimap<int64_t, xml_node> ports;
  for (const xml_node port : list.children("port")) ports.emplace(integer_in(port, "id"), port);
  for (const auto& [id, port] : ports) list.append_move(port);
}

/// The first versions name the element after the layer, as in <convolution_data>, and a Crop has one for each axis.
void upgrade_attributes(xml_node layer) {
  if (!layer.child("data")) {
    layer
        .find_child([](xml_node child) {
          const std::string_view name = child.name();
          return name.ends_with("data") || name == "fc" || name == "lrn" || name == "norm" || name == "crop" ||
                 name == "elementwise" || name == "batch_norm" ||
                 name == lower_case(child.parent().attribute("type").value());
        })
        .set_name("data");
  }
  xml_node data = child_of(layer, "data");
  for (const char* name : {"axis", "offset", "dim"}) {
    Ints values;
    for (const xml_node crop : data.children("crop")) {
      if (crop.attribute(name)) values.push_back(integer_in(crop, name));
    }
    if (!values.empty()) set_all(data, {{name, values}});
  }
  // The converter writes an attribute without a value as "".
  for (pugi::xml_attribute next = data.first_attribute(); next;) {
    const pugi::xml_attribute attribute = std::exchange(next, next.next_attribute());
    if (trim(attribute.value()).empty()) data.remove_attribute(attribute);
  }
}

/// A blob is a list. One of a type that brink lacks is refused only once it is read.
void describe_blob(xml_node blob, std::string_view fallback) {
  const std::string precision = attributes_of(blob).text("precision", fallback);
  const auto width = static_cast<int64_t>(size_of(parse_type(precision).value_or(ElementType::u8)));
  const int64_t size = integer_in(blob, "size");
  if (size < 0 || size % width != 0) throw InvalidModel("its <{}> is {} bytes of {}", blob.name(), size, precision);
  set_all(blob, {{"element_type", precision}, {"shape", size / width}});
  if (!blob.attribute("offset")) set_all(blob, {{"offset", 0}});
}

void upgrade_blobs(xml_node layer, std::string_view precision) {
  xml_node blobs = child_of(layer, "blobs");
  for (const char* name : {"weights", "biases"}) {
    if (const xml_node blob = layer.child(name)) blobs.append_move(blob);
  }
  for (xml_node next = blobs.first_child(); next;) {
    const xml_node blob = std::exchange(next, next.next_sibling());
    if (blob.type() != pugi::node_element || attributes_of(blob).integer("size") == 0) {
      blobs.remove_child(blob);
    } else {
      describe_blob(blob, precision);
    }
  }
}

void upgrade_constant(xml_node layer) {
  const xml_node blob = layer.child("blobs").first_child();
  if (!blob) throw InvalidModel("it has no blob");
  retype(layer, "Const");
  set_all(layer.child("data"), {{"shape", sizes_of(only_output(layer))}});
  for (const char* name : {"element_type", "offset", "size"})
    set_all(layer.child("data"), {{name, std::string_view(blob.attribute(name).value())}});
}

void declare_parameter(xml_node layer) {
  const xml_node port = only_output(layer);
  retype(layer, "Parameter");
  set_all(child_of(layer, "data"),
          {{"shape", sizes_of(port)}, {"element_type", std::string_view(port.attribute("precision").value())}});
}

/// Two layers share an id. The one of index 0 stores its input, and the other gives that in the next inference.
void upgrade_memory(xml_node layer) {
  const xml_node data = layer.child("data");
  const Attributes given = attributes_of(data);
  const bool stores = given.integer("index") == 0;
  if (stores != static_cast<bool>(layer.child("input").child("port")))
    throw InvalidModel("a Memory layer has an input if its index is 0, and only then");
  retype(layer, stores ? "Assign" : "ReadValue");
  set_all(data, {{"variable_id", given.text("id")}});
  if (!stores) set_all(data, {{"variable_type", "f32"}, {"variable_shape", sizes_of(only_output(layer))}});
}

/// The layers and edges of <net> or of a <body>.
class Network {
 public:
  Network(xml_node network, std::string_view precision, size_t depth)
      : layers_(child_of(network, "layers")), edges_(child_of(network, "edges")), precision_(precision) {
    for (const xml_node layer : layers_.children("layer")) {
      try {
        by_id_.emplace(integer_in(layer, "id"), layer);
        upgrade_layer(layer, depth);
      } catch (const Error& error) {
        throw with_context(error, format("layer '{}'", layer.attribute("name").value()));
      }
    }
  }

  /// Puts a layer behind the input that `block` names, or else behind the first image.
  void add_mean(xml_node block) {
    const std::string name(trim(block.attribute("reference-layer-name").value()));
    const xml_node input = layers_.find_child([&](xml_node layer) {
      return has_type(layer, "parameter") &&
             (name.empty() ? sizes_of(only_output(layer)).size() == 4 : name == layer.attribute("name").value());
    });
    if (!input) throw InvalidModel("the model has no input '{}'", name);
    std::map<int64_t, xml_node> means;
    int64_t id = -1;
    for (const xml_node channel : block.children("channel")) {
      id = attributes_of(channel).integer("id", checked_add(id, 1));
      if (channel.child("mean")) means[id] = channel.child("mean");
      if (attributes_of(channel.child("scale")).real("value", 1) != 1)
        throw Unsupported("brink does not apply a <scale>, which the Inference Engine's devices read differently");
    }
    if (means.empty()) return;
    if (means.begin()->first != 0 || means.rbegin()->first != std::ssize(means) - 1)
      throw InvalidModel("not every channel has a mean");

    xml_node layer = add_layer(format("{}/mean", input.attribute("name").value()), kMeanLayer);
    set_all(layer, {{"version", kLayerVersion}});
    std::vector<std::string> values;
    for (const auto& [channel, mean] : means) {
      if (mean.attribute("size")) {
        describe_blob(child_of(layer, "blobs").append_copy(mean), block.attribute("mean-precision").as_string("FP32"));
      } else {
        values.push_back(attributes_of(mean).text("value"));
      }
    }
    set_all(layer.append_child("data"), {{"values", join(values, ",")}});
    const PortId source{integer_in(input, "id"), integer_in(only_output(input), "id")};
    set_all(layer.append_child("output").append_copy(only_output(input)), {{"id", 1}, {"precision", "FP32"}});
    for (const xml_node edge : edges_.children("edge")) {
      if (start_of(edge) == source) set_all(edge, {{"from-layer", integer_in(layer, "id")}, {"from-port", 1}});
    }
    feed(layer, source);
  }

  /// Whatever nothing reads is an output. The converter spells a slice as a Split, so the rest of that is left out.
  void add_outputs() {
    std::set<PortId> read;
    std::set<int64_t> read_layers;
    for (const xml_node edge : edges_.children("edge")) read_layers.insert(read.insert(start_of(edge)).first->first);
    std::vector<PortId> outputs;
    for (const xml_node layer : layers_.children("layer")) {
      const int64_t id = integer_in(layer, "id");
      if ((has_type(layer, "split") || has_type(layer, "slice")) && read_layers.contains(id)) continue;
      const auto is = [&](std::string_view type) { return has_type(layer, type); };
      if (is("parameter") || is("const") || is("assign") || is(kMeanLayer)) continue;
      for (const xml_node port : layer.child("output").children("port")) {
        if (const PortId wire{id, integer_in(port, "id")}; !read.contains(wire)) outputs.push_back(wire);
      }
    }
    if (outputs.empty()) throw InvalidModel("the model has no output");
    for (const PortId& output : outputs) result_of(output);
  }

 private:
  static PortId start_of(xml_node edge) { return {integer_in(edge, "from-layer"), integer_in(edge, "from-port")}; }

  void upgrade_layer(xml_node layer, size_t depth) {
    std::string precision = layer.attribute("precision").as_string(precision_.c_str());
    set_all(layer, {{"version", kLayerVersion}});
    for (const char* side : {"input", "output"}) sort_ports(layer.child(side));
    if (has_type(layer, "const")) precision = attributes_of(only_output(layer)).text("precision", precision);
    for (const xml_node port : layer.child("output").children("port")) {
      sizes_of(port);
      // FP16 is only how the weights are stored.
      const std::string named = attributes_of(port).text("precision", precision);
      set_all(port, {{"precision", parse_type(named) == ElementType::f16 ? std::string("FP32") : named}});
    }
    upgrade_attributes(layer);
    upgrade_blobs(layer, precision);
    if (has_type(layer, "input") || has_type(layer, "parameter")) declare_parameter(layer);
    if (has_type(layer, "const")) upgrade_constant(layer);
    if (has_type(layer, "memory")) upgrade_memory(layer);
    if (has_type(layer, "tensoriterator")) upgrade_iterator(layer, precision, depth);
  }

  /// The port map and the back edges lead straight to ports inside the body.
  static void upgrade_iterator(xml_node layer, std::string_view precision, size_t depth) {
    if (depth >= limits::kSubgraphDepth)
      throw Unsupported("bodies are nested more than {} deep", limits::kSubgraphDepth);
    if (!layer.child("body")) throw InvalidModel("it has no <body>");
    retype(layer, "TensorIterator");
    Network body(layer.child("body"), precision, depth + 1);
    for (const char* side : {"input", "output"}) {
      for (xml_node link : layer.child("port_map").children(side)) {
        const PortId inner{integer_in(link, "internal_layer_id"), integer_in(link, "internal_port_id")};
        const bool enters = link.name() == std::string_view("input");
        set_all(link, {{"internal_layer_id", enters ? body.parameter_of(inner) : body.result_of(inner)}});
        const Attributes parts = attributes_of(link);
        if (parts.integer("axis", -1) == -1) link.remove_attribute("axis");
        if (parts.integer("stride", 1) < 0 && parts.integer("start", 0) == 0 && parts.integer("end", -1) == -1)
          set_all(link, {{"start", -1}, {"end", 0}});
      }
    }
    for (const xml_node edge : layer.child("back_edges").children("edge")) {
      const int64_t parameter = body.parameter_of({integer_in(edge, "to-layer"), integer_in(edge, "to-port")});
      set_all(edge, {{"from-layer", body.result_of(start_of(edge))}, {"to-layer", parameter}});
    }
  }

  xml_node layer_with(int64_t id) const {
    const auto found = by_id_.find(id);
    if (found == by_id_.end()) throw InvalidModel("its body has no layer with the id {}", id);
    return found->second;
  }

  xml_node add_layer(const std::string& name, std::string_view type) {
    const int64_t id = checked_add(by_id_.rbegin()->first, 1);
    const xml_node layer = by_id_[id] = layers_.append_child("layer");
    set_all(layer, {{"id", id}, {"name", name}});
    retype(layer, type);
    return layer;
  }

  void add_edge(PortId from, PortId to) {
    set_all(edges_.append_child("edge"),
            {{"from-layer", from.first}, {"from-port", from.second}, {"to-layer", to.first}, {"to-port", to.second}});
  }

  /// Gives a new layer its only input.
  void feed(xml_node layer, PortId source) {
    set_all(layer.append_child("input").append_child("port"), {{"id", 0}});
    add_edge(source, {integer_in(layer, "id"), 0});
  }

  int64_t result_of(PortId output) {
    if (const auto known = results_.find(output); known != results_.end()) return known->second;
    const xml_node result =
        add_layer(format("{}/result", layer_with(output.first).attribute("name").value()), "Result");
    feed(result, output);
    return results_[output] = integer_in(result, "id");
  }

  int64_t parameter_of(PortId input) {
    if (const auto known = parameters_.find(input); known != parameters_.end()) return known->second;
    const xml_node reader = layer_with(input.first);
    if (has_type(reader, "parameter")) return input.first;
    const std::string name = reader.attribute("name").value();
    const xml_node port =
        reader.child("input").find_child_by_attribute("port", "id", format("{}", input.second).c_str());
    if (!port) throw InvalidModel("'{}' in its body has no input port {}", name, input.second);
    xml_node parameter = add_layer(format("{}/input.{}", name, input.second), "Parameter");
    set_all(parameter.append_child("output").append_copy(port), {{"id", 0}, {"precision", "FP32"}});
    declare_parameter(parameter);
    add_edge({integer_in(parameter, "id"), 0}, input);
    return parameters_[input] = integer_in(parameter, "id");
  }

  xml_node layers_;
  xml_node edges_;
  /// That of a layer which names none.
  std::string precision_;
  std::map<int64_t, xml_node> by_id_;
  std::map<PortId, int64_t> parameters_;
  std::map<PortId, int64_t> results_;
};

}  // namespace

void upgrade_document(xml_node net) {
  Network network(net, net.attribute("precision").as_string("FP32"), 0);
  std::set<std::string> inputs;
  for (const xml_node block : net.children("pre-process")) {
    try {
      if (!inputs.emplace(trim(block.attribute("reference-layer-name").value())).second)
        throw InvalidModel("its input has another one");
      network.add_mean(block);
    } catch (const Error& error) {
      throw with_context(error, "<pre-process>");
    }
  }
  network.add_outputs();
}

}  // namespace brink::formats::ir::old
