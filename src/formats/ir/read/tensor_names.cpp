#include "formats/ir/read/tensor_names.h"

#include <algorithm>

namespace brink::formats::ir {

// TensorFlow's ":0" is dropped, as it is from the original model. In a file of brink's own, every name is final.
TensorNames::TensorNames(const Document& document, const Layers& layers, const ReadOptions& options)
    : layers_(&layers), by_layer_(document.version <= 10), drops_port_suffix_(document.weights_stamp.empty()) {
  std::unordered_set<std::string> asked;
  for (const InputChoice& input : options.inputs) asked.insert(shown(input.name));
  for (const std::string& output : options.outputs) asked.insert(shown(output));

  Wires wires;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    names_.emplace_back(layers[layer].outputs.size());
    for (size_t port = 0; port < layers[layer].outputs.size(); ++port) wires.push_back({layer, port});
  }
  const auto offer = [&](Wire wire, const std::string& name) {
    std::string& chosen = names_[wire.layer][wire.port];
    if (chosen.empty() && !name.empty() && taken_.insert(name).second) chosen = name;
  };
  const auto usual_name = [&](Wire wire) { return by_layer_ ? layer_name(wire) : best_of(aliases(wire), wire, ""); };

  // From the strongest claim on a name to the weakest.
  for (const Wire wire : wires) {
    for (const std::string& alias : aliases(wire)) {
      if (asked.contains(alias)) offer(wire, alias);
    }
  }
  for (const Wire wire : wires) {
    if (layers[wire.layer].is("Parameter")) offer(wire, usual_name(wire));
  }
  for (const Layer& layer : layers) {
    if (layer.is("Result") && !layer.inputs.empty()) offer(layer.inputs[0], output_name(layer));
  }
  for (const Wire wire : wires) {
    if (!aliases(wire).empty()) offer(wire, usual_name(wire));
  }
  // brink names a layer after its source node, and in TensorFlow's formats that is also the name of another tensor.
  const std::string suffix = document.weights_stamp.empty() ? "" : "/result";
  for (const Wire wire : wires) {
    const std::string name = layer_name(wire);
    if ((*this)[wire].empty()) names_[wire.layer][wire.port] = fresh(asked.contains(name) ? name : name + suffix);
  }
}

std::vector<std::string> TensorNames::aliases(Wire wire) const {
  std::vector<std::string> names = (*layers_)[wire.layer].outputs[wire.port].names;
  for (std::string& name : names) name = shown(name);
  return names;
}

std::string TensorNames::output_name(const Layer& result) const {
  const Wire wire = result.inputs.at(0);
  if (by_layer_) return layer_name(wire);
  return best_of(result.output_names.empty() ? aliases(wire) : result.output_names, wire, result.name);
}

std::string TensorNames::fresh(const std::string& wanted) {
  std::string name = wanted;
  while (name.empty() || !taken_.insert(name).second) name += format("_{}", taken_.size());
  return name;
}

std::string TensorNames::shown(const std::string& name) const {
  return drops_port_suffix_ && name.size() > 2 && name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

std::string TensorNames::layer_name(Wire wire) const {
  const Layer& layer = (*layers_)[wire.layer];
  const std::string name = layer.name.empty() ? format("{}_{}", layer.type, wire.layer) : shown(layer.name);
  return layer.outputs.size() > 1 ? format("{}.{}", name, wire.port) : name;
}

/// Converters name the Result or the layer after the name that the user knows. Failing that, OpenVINO shows the first
/// in alphabetical order.
std::string TensorNames::best_of(std::vector<std::string> names, Wire wire, const std::string& result_name) const {
  for (std::string& name : names) name = shown(name);
  for (const std::string& hint : {shown(result_name.substr(0, result_name.rfind("/sink_port_"))), layer_name(wire)}) {
    if (std::find(names.begin(), names.end(), hint) != names.end()) return hint;
  }
  return names.empty() ? layer_name(wire) : *std::min_element(names.begin(), names.end());
}

}  // namespace brink::formats::ir
