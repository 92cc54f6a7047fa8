#pragma once

#include "graph/graph.h"
#include "ops/custom/host_kernel.h"
#include "ops/custom/source_operator.h"

namespace brink {
namespace simplegpu {
struct Layer;
}
}  // namespace brink

// Nodes that run the user's code: an extension's on the host, or a SimpleGPU kernel.
namespace brink::ops {

/// A node with `host`, `gpu` or both. Its inputs and outputs are those of the source node, in the source's layout.
/// No pass looks inside it.
struct Custom {
  static constexpr bool kTakesUnranked = true;
  std::shared_ptr<const SourceOperator> source;
  DeclaredTypes declared = {};
  /// From an extension.
  std::shared_ptr<const HostKernel> host = {};
  /// From a SimpleGPU file. The GPU runs the node if and only if this is set.
  std::shared_ptr<const simplegpu::Layer> gpu = {};
  /// brink's own translation of an operator that only `gpu` replaces. It takes the inputs listed in `builtin_inputs`.
  std::shared_ptr<const Graph> builtin = {};
  std::vector<size_t> builtin_inputs = {};

  /// Why evaluate() does not work, and so why no device but the GPU can run it.
  std::optional<std::string> host_objection() const;

  std::string_view name() const { return source->type; }
  /// As the file has them, less those that are tensors.
  std::string attributes() const;
  /// Reading a model runs none of the user's kernels.
  bool is_foldable() const { return false; }
  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Custom&) const { return false; }
};

/// The user's code, as the readers see it.
class CustomCatalog {
 public:
  virtual ~CustomCatalog() = default;

  /// Whether bind() might find something for an operator of this type.
  virtual bool mentions(std::string_view type) const = 0;
  /// Gives `node` the `host` and `gpu` that there are for its source.
  virtual void bind(const std::string& node_name, Custom& node) const = 0;
};

/// `graph` with brink's own translation in place of each node that has one, in bodies too.
Graph without_gpu_replacements(Graph graph);
/// The custom nodes of a graph and of its bodies.
std::vector<const Node*> custom_nodes(const Graph& graph);

}  // namespace brink::ops
