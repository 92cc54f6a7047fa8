#pragma once

#include "base/errors.h"
#include "graph/graph.h"

namespace brink {

/// One unit of work that a device really runs.
struct StepInfo {
  /// The main operator, or "Reorder" for a change of layout.
  std::string op;
  std::string kernel;
  /// What it computes in.
  ElementType precision = ElementType::f32;
  /// The source nodes that it covers, the main one first.
  Origins origins;
};

/// What one request needs to run a Program: its working memory. Used by one thread at a time.
class Execution {
 public:
  virtual ~Execution() = default;

  /// Reads and writes dense row-major tensors, in the graph's order. No output overlaps another tensor.
  /// Unless `step_seconds` is empty, each step's time is added to its entry.
  virtual void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                   std::span<double> step_seconds) = 0;

  /// Only for a device that holds_state(). Copy the state of that index as a dense row-major tensor. A state starts as
  /// its initial value, and moves on only when run() returns normally.
  virtual void read_state(size_t /*index*/, std::byte* /*target*/) const { throw InternalError("no state is held"); }
  virtual void write_state(size_t /*index*/, const std::byte* /*source*/) { throw InternalError("no state is held"); }
};

/// A graph with static shapes, compiled. Immutable, and shared between requests; it outlives its executions.
class Program {
 public:
  virtual ~Program() = default;

  virtual std::span<const StepInfo> steps() const = 0;
  virtual std::unique_ptr<Execution> instantiate() const = 0;
};

/// One is made for each compiled model, so that the model's programs share threads and packed weights.
/// It outlives its programs, and may be called from several threads at once.
class Device {
 public:
  virtual ~Device() = default;

  /// Why the device cannot run the node, or nothing if it can.
  virtual std::optional<std::string> objection(const Graph& graph, const Node& node) const = 0;
  /// Whether compile() takes a graph with states, which its executions then keep in any form they like. It gets one
  /// only when the whole model is static. Everywhere else, states reach the device as extra inputs and outputs.
  virtual bool holds_state() const { return false; }
  /// Takes a simplified graph in which every shape is static, without control flow. Weights are freed as they are
  /// packed, so move it in.
  virtual std::unique_ptr<Program> compile(Graph graph) = 0;
};

}  // namespace brink
