#pragma once

#include <functional>

#include "execute/execution.h"
#include "graph/graph.h"

namespace brink {

/// Says something of a node of the given graph.
using NodeFilter = std::function<bool(const Graph&, const Node&)>;

/// The table by which the fuser knows what a device's kernels can do on the way. By default, nothing.
struct Fusion {
  /// How many tensors the node's kernel can add to its result. Nothing if it cannot even apply an activation.
  std::optional<size_t> (*addends)(FactTable, const Node&) = nullptr;
  /// Whether the kernel of a node that has an answer there can apply `next`, whose first input is its result.
  bool (*applies)(FactTable, const Node& node, const Node& next) = nullptr;
  /// Whether an addend may be smaller than the result.
  bool broadcasts_addends = false;
  // See Step.
  bool has_bias = false;
  bool has_input_scale = false;
};

/// A device either runs brink's programs, through a Backend, or compiles graphs for itself.
/// One is made for each compiled model, so that the model's blocks share threads.
/// It outlives its blocks, and may be called from several threads at once.
class Device {
 public:
  virtual ~Device() = default;

  /// Whether scales and shifts must stay nodes of their own, so that the tensors between them are really computed.
  virtual bool keeps_scales_apart() const { return false; }
  /// Rewrites the whole model, once, after it is simplified and before it is split among devices. It may have open
  /// sizes, states and control flow. A node for which `is_offered` is false will go to another device, and should keep
  /// its meaning.
  virtual Graph prepare(Graph graph, const NodeFilter& /*is_offered*/) { return graph; }
  /// What the user should know, a line each. Asked after prepare(), and after compile() if the model is static.
  virtual std::vector<std::string> notices() const { return {}; }

  /// The precision that its steps have for a layer of that float type, for reports that run nothing.
  virtual ElementType precision_for(ElementType declared) const { return declared; }

  /// Why the device cannot run the node, or nothing if it can. Every shape of the node is static.
  virtual std::optional<std::string> objection(const Graph& graph, const Node& node) const = 0;
  /// The same for a node with an open size or rank: only an objection that holds whatever those turn out to be.
  virtual std::optional<std::string> early_objection(const Graph&, const Node&) const { return std::nullopt; }
  /// Whether its blocks can keep states, in any form they like. It gets those that one piece with fixed sizes alone
  /// reads and writes. The others reach the device as extra inputs and outputs.
  virtual bool holds_state() const { return false; }

  /// Whether its pieces are lowered to blocks, once, whatever their sizes. If not, compile() gets them.
  virtual bool runs_programs() const { return false; }
  /// Whether it works in the host's memory, and takes every operator of brink's own.
  virtual bool is_host() const { return false; }
  // These three are for a device that runs programs.
  /// Rewrites one of its pieces into what its kernels take.
  virtual Graph legalize(Graph graph) const { return graph; }
  virtual Fusion fusion() const { return {}; }
  virtual Backend* backend() { return nullptr; }

  /// Takes a simplified graph without control flow. A device that compiles for itself overrides this, and gets only
  /// static shapes: with open ones it is asked again for each new set. Weights are freed as they are packed, so move
  /// the graph in.
  virtual std::unique_ptr<LoadedBlock> compile(Graph graph);

  /// Measure the most arithmetic, and the most traffic with its main memory, that it can do in a second. Each takes a
  /// fraction of a second. A device that cannot, or that only imitates hardware, gives nothing.
  virtual std::optional<double> peak_flops(ElementType /*precision*/) { return std::nullopt; }
  virtual std::optional<double> peak_bandwidth() { return std::nullopt; }
};

}  // namespace brink
