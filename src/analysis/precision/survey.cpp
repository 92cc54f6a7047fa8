#include "analysis/precision/survey.h"

#include <algorithm>
#include <set>

#include "compile/graph_steps.h"
#include "graph/operators/control_flow.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/dynamic.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"
#include "transform/quantize/layers.h"

namespace brink::precision {
namespace {

bool only_rearranges(const Node& node) { return node.op.is<ops::Transpose>() || ops::only_reshapes(node.op); }

bool is_product(const Node& node) {
  const Op& op = ops::unwrapped(node.op);
  return op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || op.is<ops::MatMul>() || op.is<ops::DynamicProduct>();
}

ElementType computed_in(const Graph& graph, const Node& node) {
  if (node.op.is<ops::DynamicProduct>() && !node.inputs[ops::DynamicProduct::kInputScale]) return ElementType::u8;
  const size_t operand = node.op.is<ops::Where>() ? 1 : 0;
  const bool has_operand = operand < node.inputs.size() && node.inputs[operand] && ops::bodies_of(node.op).empty();
  return graph.element(has_operand ? node.inputs[operand] : node.outputs[0]);
}

class Surveyor {
 public:
  explicit Surveyor(const DeviceNames& devices_of) : devices_of_(devices_of) {}

  Survey take() { return std::move(survey_); }

  void add_graph(const Graph& graph, bool is_body) {
    const std::vector<std::string> devices = devices_of_(graph);
    for (const Node& node : graph.nodes()) {
      if (only_rearranges(node) || only_converts(graph, node)) continue;
      for (const Origin& origin : node.origins) computed_.insert(origin.name);
    }
    // By value: the layers that it comes from, and whether it follows from the inputs.
    std::vector<std::set<size_t>> sources(graph.value_count());
    std::vector<bool> varies(graph.value_count());
    for (const Port& port : graph.inputs()) varies[port.value.index] = true;
    for (const State& state : graph.states()) varies[state.read.index] = true;

    for (size_t index = 0; index < devices.size(); ++index) {
      const Node& node = graph.nodes()[index];
      std::set<size_t> feeders;
      bool node_varies = !ops::bodies_of(node.op).empty();
      for (const ValueId input : node.inputs) {
        if (!input) continue;
        feeders.insert(sources[input.index].begin(), sources[input.index].end());
        node_varies = node_varies || varies[input.index];
      }
      if (node_varies && !devices[index].empty() && !node.outputs.empty()) {
        if (const auto row = add_node(graph, node, devices[index], feeders, is_body)) feeders = {*row};
      }
      for (const ValueId output : node.outputs) {
        sources[output.index] = feeders;
        varies[output.index] = node_varies;
      }
      for (const Graph* body : ops::bodies_of(node.op)) add_graph(*body, true);
    }
  }

 private:
  /// Returns the layer that it is part of.
  std::optional<size_t> add_node(const Graph& graph, const Node& node, const std::string& device,
                                 const std::set<size_t>& feeders, bool is_body) {
    const ValueId result = node.outputs[0];
    if (only_converts(graph, node)) {
      survey_.conversions.push_back({graph.element(node.inputs[0]), stored_form(graph, result), device});
      survey_.conversion_results.push_back(is_body ? ValueId{} : result);
      return std::nullopt;
    }
    const Origins origins = is_product(node) ? quantizer::main_first(node.origins) : node.origins;
    // A reader gives the changes of layout around a convolution that convolution's name.
    if (origins.empty() || (only_rearranges(node) && computed_.contains(origins[0].name))) return std::nullopt;

    const auto [entry, is_new] = rows_.try_emplace(origins[0].name, survey_.layers.size());
    if (is_new) {
      survey_.layers.push_back({origins[0].name, origins[0].op});
      survey_.layer_results.emplace_back();
    }
    // One source node may have become several. Its product speaks for it, or else its first node.
    LayerPrecision& layer = survey_.layers[entry->second];
    if (is_new || (is_product(node) && !layer.weights)) {
      layer.device = device;
      layer.declared = layer.precision = computed_in(graph, node);
      if (is_product(node)) layer.weights = graph.element(node.inputs[1]);
    }
    if (is_new || layer.result.name.empty() || !graph.value(result).names.empty()) {
      layer.result = stored_form(graph, result);
      survey_.layer_results[entry->second] = is_body ? ValueId{} : result;
    }
    const auto add_once = [](auto& list, const auto& item) {
      if (std::find(list.begin(), list.end(), item) == list.end()) list.push_back(item);
    };
    for (const Origin& origin : origins) add_once(layer.origins, origin.name);
    for (const size_t feeder : feeders) {
      if (feeder < entry->second) add_once(layer.inputs, feeder);
    }
    return entry->second;
  }

  const DeviceNames& devices_of_;
  Survey survey_;
  std::map<std::string, size_t> rows_;
  /// The source nodes that have more to them than a change of layout or type.
  std::set<std::string> computed_;
};

}  // namespace

Survey survey_of(const Graph& graph, const DeviceNames& devices_of) {
  Surveyor surveyor(devices_of);
  surveyor.add_graph(graph, false);
  return surveyor.take();
}

void add_float_conversions(Survey& survey, const Graph& graph,
                           const std::function<std::optional<FloatStep>(const Node&)>& step_of) {
  // Only the values that follow from the inputs. Inputs and states have the graph's type, on no device.
  std::map<ValueId, FloatStep> held;
  for (const Port& port : graph.inputs()) held[port.value] = {graph.element(port.value), ""};
  for (const State& state : graph.states()) held[state.read] = {graph.element(state.read), ""};
  std::set<std::pair<ValueId, ElementType>> listed;
  const auto read_as = [&](ValueId value, ElementType type, const std::string& device) {
    const FloatStep& from = held.at(value);
    if (!is_float(from.type) || from.type == type || !listed.emplace(value, type).second) return;
    const bool leaves = from.type != graph.element(value);
    survey.conversions.push_back({from.type, {stored_form(graph, value).name, type}, leaves ? from.device : device});
    survey.conversion_results.emplace_back();
  };
  for (const Node& node : graph.nodes()) {
    const auto is_held = [&](ValueId value) { return held.contains(value); };
    const auto first = std::find_if(node.inputs.begin(), node.inputs.end(), is_held);
    if (first == node.inputs.end()) continue;
    std::optional<FloatStep> step = only_converts(graph, node) ? std::nullopt : step_of(node);
    if (!step && only_rearranges(node)) step = held.at(*first);
    const auto type_there = [&](ValueId value) {
      return step && is_float(graph.element(value)) ? step->type : graph.element(value);
    };
    for (const ValueId input : node.inputs) {
      if (is_held(input)) read_as(input, type_there(input), step ? step->device : "");
    }
    for (const ValueId output : node.outputs) held[output] = {type_there(output), step ? step->device : ""};
  }
  for (const Port& port : graph.outputs()) {
    if (held.contains(port.value)) read_as(port.value, graph.element(port.value), "");
  }
  for (size_t row = 0; row < survey.layers.size(); ++row) {
    const auto found = held.find(survey.layer_results[row]);
    if (found != held.end()) survey.layers[row].result.type = found->second.type;
  }
}

bool only_converts(const Graph& graph, const Node& node) {
  if (const auto* wrapper = node.op.as<ops::Quantized>()) {
    return wrapper->op.is<ops::Identity>() &&
           wrapper->range() == std::pair(ops::lowest_level(wrapper->to), ops::highest_level(wrapper->to));
  }
  return node.op.is<ops::QuantizeLinear>() || node.op.is<ops::DequantizeLinear>() ||
         (node.op.is<ops::Cast>() && graph.element(node.inputs[0]) != graph.element(node.outputs[0]));
}

TensorPrecision stored_form(const Graph& graph, ValueId value) {
  TensorPrecision form{.type = graph.element(value)};
  // A tensor that is only converted is still the same to the user, whatever name a writer made up for it.
  ValueId named = value;
  for (ValueId earlier = value; graph.producer(earlier) != nullptr;) {
    const Node& node = *graph.producer(earlier);
    const bool is_unnamed = graph.value(named).names.empty();
    if (!only_converts(graph, node) && !(is_unnamed && only_rearranges(node))) break;
    earlier = node.inputs[0];
    if (is_unnamed || (node.op.is<ops::QuantizeLinear>() && !graph.value(earlier).names.empty())) named = earlier;
  }
  // Where a quantiser made a name for the integers, the source's own comes after it.
  if (const auto& names = graph.value(named).names; !names.empty()) {
    const auto is_own = [&](const SourceName& other) { return names[0].name == other.name + "_quantized"; };
    const auto own = std::find_if(names.begin(), names.end(), is_own);
    form.name = (own != names.end() ? *own : names[0]).name;
  }
  if (const auto quantization = brink::quantization_of(graph, value);
      quantization && quantization->scales.size() == 1) {
    form.scale = quantization->scales[0];
    form.zero_point = quantization->zero_points[0];
  }
  return form;
}

}  // namespace brink::precision
