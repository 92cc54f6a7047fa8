#include <chrono>
#include <cstring>

#include "compile/graph_steps.h"
#include "devices/reference/reference.h"
#include "execute/counters/profile.h"
#include "graph/evaluate.h"
#include "graph/operators/custom.h"

namespace brink {
namespace {

class NodeByNodeProgram final : public LoadedBlock {
 public:
  explicit NodeByNodeProgram(Graph piece) : graph(std::move(piece)) {
    for (const Node& node : graph.nodes()) {
      for (const ValueId output : node.outputs) probes_.push_back(probe_of(graph, output, steps_.size()));
      steps_.push_back(evaluation_step(graph, node, "reference"));
    }
  }

  std::span<const StepInfo> steps() const { return steps_; }
  std::span<const Probe> probes() const { return probes_; }
  std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& /*arena*/) const override;

  Graph graph;

 private:
  std::vector<StepInfo> steps_;
  std::vector<Probe> probes_;
};

class NodeByNodeExecution final : public Execution {
 public:
  explicit NodeByNodeExecution(const NodeByNodeProgram& program) : program_(&program), graph_(&program.graph) {}

  std::span<const StepInfo> steps() override { return program_->steps(); }
  std::span<const Probe> probes() override { return program_->probes(); }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_seconds) override {
    size_t step = 0;
    run_with(inputs, outputs, [&](const Node& node, std::span<const Tensor> arguments) {
      const auto start = std::chrono::steady_clock::now();
      std::vector<Tensor> results = evaluate(node, arguments);
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      if (!step_seconds.empty()) step_seconds[step++] += taken.count();
      return results;
    });
  }

  void run_probed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  Prober& prober) override {
    size_t probe = 0;
    run_with(inputs, outputs, [&](const Node& node, std::span<const Tensor> arguments) {
      std::vector<Tensor> results = evaluate(node, arguments);
      for (Tensor& result : results) {
        prober.visit(
            probe++, [&](std::byte* target) { std::memcpy(target, result.data(), result.size_bytes()); },
            [&](const std::byte* source) {
              result = Tensor::copy_of(result.type(), result.shape(), {source, result.size_bytes()});
            });
      }
      return results;
    });
  }

 private:
  void run_with(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                const NodeRunner& run_node) const {
    std::vector<Tensor> arguments;
    for (const Port& port : graph_->inputs()) {
      arguments.push_back(
          Tensor::wrap(graph_->element(port.value), graph_->shape(port.value).sizes(), inputs[arguments.size()]));
    }
    const std::vector<Tensor> results = evaluate(*graph_, arguments, run_node);
    for (size_t i = 0; i < outputs.size(); ++i) std::memcpy(outputs[i], results[i].data(), results[i].size_bytes());
  }

  const NodeByNodeProgram* program_;
  const Graph* graph_;
};

std::unique_ptr<Execution> NodeByNodeProgram::instantiate(const std::shared_ptr<Arena>& /*arena*/) const {
  return std::make_unique<NodeByNodeExecution>(*this);
}

class ReferenceDevice final : public Device {
 public:
  std::optional<std::string> objection(const Graph& graph, const Node& node) const override {
    return early_objection(graph, node);
  }
  std::optional<std::string> early_objection(const Graph&, const Node& node) const override {
    const auto* custom = node.op.as<ops::Custom>();
    return custom != nullptr ? custom->host_objection() : std::nullopt;
  }
  std::unique_ptr<LoadedBlock> compile(Graph graph) override {
    return std::make_unique<NodeByNodeProgram>(std::move(graph));
  }
};

}  // namespace

std::unique_ptr<Device> make_reference_device() { return std::make_unique<ReferenceDevice>(); }

}  // namespace brink
