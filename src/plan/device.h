#pragma once

#include <functional>

#include "base/errors.h"
#include "graph/graph.h"
#include "plan/arena.h"
#include "plan/probe.h"

namespace brink {

/// One unit of work that a device really runs. plan/step.h makes these.
struct StepInfo {
  /// The main operator, "Reorder" for a change of layout, or "Transfer" for a copy to or from the device.
  std::string op;
  std::string kernel;
  /// What it computes in.
  ElementType precision = ElementType::f32;
  /// The source nodes that it covers, the main one first.
  Origins origins;
  /// For a step that only moves a tensor: a name that the source model has for it, if any.
  std::string tensor = {};
  /// The arithmetic that the kernel does, a multiply-add being two, and the size of its operands and results.
  double flops = 0;
  double bytes = 0;
  std::optional<TensorType> result = {};
};

/// What one request needs to run a Program: its working memory. Used by one thread at a time.
class Execution {
 public:
  virtual ~Execution() = default;

  /// Reads and writes dense row-major tensors, in the graph's order. No output overlaps another tensor.
  /// Unless `step_seconds` is empty, each step's time is added to its entry.
  virtual void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                   std::span<double> step_seconds) = 0;
  /// Only for a program with probes(). Runs the same kernels as run(), and calls `prober` for each probe on the way.
  virtual void run_probed(std::span<const std::byte* const> /*inputs*/, std::span<std::byte* const> /*outputs*/,
                          Prober& /*prober*/) {
    throw InternalError("the program has no probes");
  }

  /// Only for a device that holds_state(). Copy the state of that index as a dense row-major tensor. A state starts as
  /// its initial value. run() computes the next one and leaves the present one whole, since a later stage may yet fail.
  virtual void read_state(size_t /*index*/, std::byte* /*target*/) const { throw InternalError("no state is held"); }
  virtual void write_state(size_t /*index*/, const std::byte* /*source*/) { throw InternalError("no state is held"); }
  /// Called once the whole inference has succeeded: the states move on to what the last run() computed.
  virtual void commit_state() {}
};

/// A graph with static shapes, compiled. Immutable, and shared between requests; it outlives its executions.
class Program {
 public:
  virtual ~Program() = default;

  virtual std::span<const StepInfo> steps() const = 0;
  /// The values that an observer can see. Without any, it sees the program as one step from its inputs to its outputs.
  virtual std::span<const Probe> probes() const { return {}; }
  /// An execution that works in the host's memory takes it from `arena`.
  virtual std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& arena) const = 0;
};

/// Says something of a node of the given graph.
using NodeFilter = std::function<bool(const Graph&, const Node&)>;

/// One is made for each compiled model, so that the model's programs share threads and packed weights.
/// It outlives its programs, and may be called from several threads at once.
class Device {
 public:
  virtual ~Device() = default;

  /// Whether scales and shifts must stay nodes of their own, so that the tensors between them are really computed.
  virtual bool keeps_scales_apart() const { return false; }
  /// Rewrites the whole model, once, after it is simplified and before it is split among devices. It may have open
  /// sizes, states and control flow. A node for which `is_offered` is false will go to another device, and should keep
  /// its meaning. What comes out is simplified again for each set of shapes, if a size was open.
  virtual Graph prepare(Graph graph, const NodeFilter& /*is_offered*/) { return graph; }
  /// What the user should know, a line each. Asked after prepare(), and after compile() if the model is static.
  virtual std::vector<std::string> notices() const { return {}; }

  /// The precision that its steps have for a layer of that float type, for reports that run nothing.
  virtual ElementType precision_for(ElementType declared) const { return declared; }

  /// Why the device cannot run the node, or nothing if it can. Every shape of the node is static.
  virtual std::optional<std::string> objection(const Graph& graph, const Node& node) const = 0;
  /// The same for a node with an open size or rank: only an objection that holds whatever those turn out to be.
  virtual std::optional<std::string> early_objection(const Graph&, const Node&) const { return std::nullopt; }
  /// Whether compile() takes a graph with states, which its executions then keep in any form they like. It gets those
  /// that one static piece alone reads and writes. The others reach the device as extra inputs and outputs.
  virtual bool holds_state() const { return false; }
  /// Takes a simplified graph in which every shape is static, without control flow. Weights are freed as they are
  /// packed, so move it in.
  virtual std::unique_ptr<Program> compile(Graph graph) = 0;

  /// Measure the most arithmetic, and the most traffic with its main memory, that it can do in a second. Each takes a
  /// fraction of a second. A device that cannot, or that only imitates hardware, gives nothing.
  virtual std::optional<double> peak_flops(ElementType /*precision*/) { return std::nullopt; }
  virtual std::optional<double> peak_bandwidth() { return std::nullopt; }
};

}  // namespace brink
