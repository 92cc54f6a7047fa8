#include "compile/source_tracer.h"

#include <algorithm>

#include "graph/operators/control_flow.h"
#include "ops/movement/shape_of.h"

namespace brink {

class SourceTracer {
 public:
  SourceFlow trace(const Graph& graph, Origins nodes) {
    flow_.nodes_ = std::move(nodes);
    std::vector<Vertices> inputs;
    for (const Port& port : graph.inputs()) {
      flow_.makers_by_tensor_[port.name] = inputs.emplace_back(1, flow_.vertices_.size());
      flow_.vertices_.push_back({.input = port.name});
    }
    const std::vector<Vertices> outputs = add_graph(graph, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) flow_.outputs_.emplace_back(graph.outputs()[i].name, outputs[i]);
    return std::move(flow_);
  }

 private:
  using Vertices = SourceFlow::Vertices;

  template <class T>
  static void add_once(std::vector<T>& list, const T& item) {
    if (std::ranges::find(list, item) == list.end()) list.push_back(item);
  }

  size_t vertex_of(const std::string& node) {
    const auto [entry, is_new] = flow_.vertex_by_node_.emplace(node, flow_.vertices_.size());
    if (is_new) flow_.vertices_.emplace_back();
    return entry->second;
  }

  /// Takes the vertices that make each of the graph's inputs, and returns those that make each of its outputs.
  std::vector<Vertices> add_graph(const Graph& graph, const std::vector<Vertices>& inputs) {
    std::vector<Vertices> makers(graph.value_count());
    for (size_t i = 0; i < inputs.size(); ++i) makers[graph.inputs()[i].value.index] = inputs[i];
    for (const Node& node : graph.nodes()) {
      Vertices sources;
      for (const ValueId input : node.inputs) {
        // Sizes are known before anything runs, so no data flows into the nodes that compute them.
        if (!input || node.op.is<ops::ShapeOf>()) continue;
        for (const size_t maker : makers[input.index]) add_once(sources, maker);
      }
      for (const Origin& origin : node.origins) {
        const size_t vertex = vertex_of(origin.name);
        for (const size_t source : std::exchange(sources, {vertex})) {
          if (source != vertex) add_once(flow_.vertices_[vertex].sources, source);
        }
      }
      const Vertices entrance = sources;
      for (const Graph* body : ops::bodies_of(node.op)) {
        for (const Vertices& exits : add_graph(*body, std::vector(body->inputs().size(), entrance))) {
          for (const size_t exit : exits) add_once(sources, exit);
        }
      }
      for (const ValueId output : node.outputs) {
        makers[output.index] = sources;
        for (const SourceName& name : graph.value(output).names) flow_.makers_by_tensor_.emplace(name.name, sources);
      }
    }
    std::vector<Vertices> outputs;
    for (const Port& port : graph.outputs()) outputs.push_back(makers[port.value.index]);
    return outputs;
  }

  SourceFlow flow_;
};

SourceFlow trace_sources(const Graph& graph, Origins nodes) { return SourceTracer().trace(graph, std::move(nodes)); }

}  // namespace brink
