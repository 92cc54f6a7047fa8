#pragma once

#include "graph/graph.h"
#include "ops/custom/declared_types.h"
#include "ops/custom/source_operator.h"

namespace brink {
class ThreadPool;
namespace simplegpu {
struct Layer;
}
}  // namespace brink

// Nodes that run the user's code: an extension's on the host, or a SimpleGPU kernel.
namespace brink::ops {

/// What runs one node on the host. Any number of threads may call it at once.
class HostKernel {
 public:
  virtual ~HostKernel() = default;

  /// What the counters call it.
  virtual std::string name() const = 0;
  /// Sizes and even ranks may be open, in the inputs and in the result. `declared` is what the model says of each of
  /// the node's outputs, as far as that holds for these inputs. The result has at least as many entries.
  virtual std::vector<TensorType> infer(const Inputs& inputs, const OptionalTypes& declared) const = 0;
  /// An output is already made, as zeros of its inferred type and shape, unless that shape is open: then this makes it.
  /// An empty input is one that was left out. `pool` may be null.
  virtual void compute(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool* pool) const = 0;
};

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
