#include <pugixml.hpp>
#include <set>

#include "analysis/benchmark/wording.h"
#include "analysis/report/escaping.h"
#include "base/files/output_file.h"
#include "base/text.h"

namespace brink {
namespace {

class ExecutionGraph {
 public:
  explicit ExecutionGraph(const Benchmark& result) {
    pugi::xml_node net = document_.append_child("net");
    set(net, "name", topology_of(result));
    set(net, "version", "11");
    layer_list_ = net.append_child("layers");
    edge_list_ = net.append_child("edges");

    std::map<std::string, size_t> input_layers;
    for (const TensorInfo& input : result.inputs) input_layers[input.name] = add_layer(port_step(input, "Input"), {});
    const size_t first_step = layers_.size();
    std::map<std::string, size_t> output_layers = input_layers;  // An input can be an output too.
    for (const Counter& counter : result.counters) {
      if (!is_executed(counter)) continue;
      std::vector<size_t> sources;
      for (const std::string& input : counter.model_inputs) sources.push_back(input_layers.at(input));
      for (const size_t step : counter.inputs) sources.push_back(first_step + step);
      const size_t layer = add_layer(counter, sources);
      for (const std::string& output : counter.model_outputs) output_layers[output] = layer;
    }
    for (const TensorInfo& output : result.outputs) {
      const auto source = output_layers.find(output.name);
      add_layer(port_step(output, "Output"),
                source != output_layers.end() ? std::vector{source->second} : std::vector<size_t>());
    }
  }

  void save(const std::string& path) const {
    struct Text final : pugi::xml_writer {
      void write(const void* data, size_t size) override { bytes.append(static_cast<const char*>(data), size); }
      std::string bytes;
    } text;
    document_.save(text);
    OutputFile file(path);
    file.write(text.bytes);
    file.commit();
  }

 private:
  struct Layer {
    std::optional<TensorInfo> result;
    size_t output_port = 0;
  };

  static void set(pugi::xml_node element, const char* attribute, const std::string& value) {
    element.append_attribute(attribute) = printable_text(value).c_str();
  }

  static Counter port_step(const TensorInfo& port, std::string type) {
    return {.name = port.name, .op = std::move(type), .kernel = "unknown", .precision = port.type, .result = port};
  }

  static void add_port(pugi::xml_node list, size_t id, const std::optional<TensorInfo>& tensor) {
    pugi::xml_node port = list.append_child("port");
    set(port, "id", std::to_string(id));
    if (!tensor) return;
    set(port, "precision", openvino_precision(tensor->type));
    for (const Dimension& dimension : tensor->shape.value_or(std::vector<Dimension>())) {
      port.append_child("dim").text() = std::to_string(dimension.size.value_or(-1)).c_str();
    }
  }

  /// The steps of one source node share a name, which layers may not.
  std::string unique_name(const std::string& wanted) {
    std::string name = printable_text(wanted);
    for (int& copy = copies_[wanted]; !names_.insert(name).second;)
      name = format("{}_{}", printable_text(wanted), ++copy);
    return name;
  }

  size_t add_layer(const Counter& step, const std::vector<size_t>& sources) {
    const std::string id = std::to_string(layers_.size());
    pugi::xml_node layer = layer_list_.append_child("layer");
    set(layer, "id", id);
    set(layer, "name", unique_name(step.name));
    set(layer, "type", step.op);

    pugi::xml_node data = layer.append_child("data");
    if (!step.device.empty()) set(data, "device", step.device);
    set(data, "execOrder", id);
    set(data, "execTimeMcs", step.runs > 0 ? format("{:.3f}", step.time_us) : "not_executed");
    set(data, "originalLayersNames", join(step.origins, ","));
    set(data, "outputLayouts", "undef");
    set(data, "outputPrecisions", step.result ? to_string(step.result->type) : "undefined");
    set(data, "primitiveType", step.kernel);
    set(data, "runtimePrecision", to_string(step.precision.value()));

    const pugi::xml_node inputs = sources.empty() ? pugi::xml_node() : layer.append_child("input");
    for (size_t port = 0; port < sources.size(); ++port) {
      const Layer& source = layers_.at(sources[port]);
      add_port(inputs, port, source.result);
      const pugi::xml_node edge = edge_list_.append_child("edge");
      set(edge, "from-layer", std::to_string(sources[port]));
      set(edge, "from-port", std::to_string(source.output_port));
      set(edge, "to-layer", id);
      set(edge, "to-port", std::to_string(port));
    }
    if (step.op != "Output" || step.runs > 0) add_port(layer.append_child("output"), sources.size(), step.result);
    layers_.push_back({step.result, sources.size()});
    return layers_.size() - 1;
  }

  pugi::xml_document document_;
  pugi::xml_node layer_list_;
  pugi::xml_node edge_list_;
  std::vector<Layer> layers_;
  std::set<std::string> names_;
  std::map<std::string, int> copies_;
};

}  // namespace

void Benchmark::save_execution_graph(const std::string& path) const {
  require_counters(*this, "an execution graph");
  ExecutionGraph(*this).save(path);
}

}  // namespace brink
