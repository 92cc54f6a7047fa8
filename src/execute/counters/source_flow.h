#pragma once

#include <map>

#include "brink/counters.h"
#include "ops/core/node.h"

namespace brink {

/// The nodes of the user's model, and how data flows between them. Devices say only which of these each step covers,
/// so the edges between steps are found here, in one way for all devices.
class SourceFlow {
 public:
  const Origins& nodes() const { return nodes_; }
  /// Fills in what feeds each step. `steps` are in the order in which they ran; `tensors` holds each one's
  /// StepInfo::tensor.
  void connect(std::span<Counter> steps, std::span<const std::string> tensors) const;

 private:
  friend class SourceTracer;
  class Wiring;
  using Vertices = std::vector<size_t>;
  /// A source node or an input of the model.
  struct Vertex {
    Vertices sources = {};
    std::optional<std::string> input = {};
  };

  Origins nodes_;
  std::vector<Vertex> vertices_;
  std::map<std::string, size_t> vertex_by_node_;
  std::map<std::string, Vertices> makers_by_tensor_;
  std::vector<std::pair<std::string, Vertices>> outputs_;
};

}  // namespace brink
