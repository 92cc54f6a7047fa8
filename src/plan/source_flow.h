#pragma once

#include <map>

#include "brink/counters.h"
#include "plan/device.h"

namespace brink {

/// The nodes of the user's model, and how data flows between them. Devices say only which of these each step covers,
/// so the edges between steps are found here, in one way for all devices.
class SourceFlow {
 public:
  /// `nodes` are all the source nodes of `graph`, which is the model as it was imported.
  SourceFlow(const Graph& graph, Origins nodes);

  const Origins& nodes() const { return nodes_; }
  /// Fills in what feeds each step. `steps` are in the order in which they ran; `tensors` holds each one's
  /// StepInfo::tensor.
  void connect(std::span<Counter> steps, std::span<const std::string> tensors) const;

 private:
  class Wiring;
  using Vertices = std::vector<size_t>;
  /// A source node or an input of the model.
  struct Vertex {
    Vertices sources = {};
    std::optional<std::string> input = {};
  };

  size_t vertex_of(const std::string& node);
  /// Takes the vertices that make each of the graph's inputs, and returns those that make each of its outputs.
  std::vector<Vertices> add_graph(const Graph& graph, const std::vector<Vertices>& inputs);

  Origins nodes_;
  std::vector<Vertex> vertices_;
  std::map<std::string, size_t> vertex_by_node_;
  std::map<std::string, Vertices> makers_by_tensor_;
  std::vector<std::pair<std::string, Vertices>> outputs_;
};

}  // namespace brink
