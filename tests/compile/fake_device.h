#pragma once

#include <algorithm>
#include <cstring>

#include "compile/compile.h"
#include "compile/state_specs.h"
#include "execute/state_store.h"
#include "graph/evaluate.h"
#include "support/sample_graphs.h"

namespace brink::testing {

/// Runs static graphs through the reference evaluation, and checks that it is given nothing else.
class FakeDevice final : public Device {
 public:
  explicit FakeDevice(bool holds = false) : holds_(holds) {}

  std::optional<std::string> objection(const Graph&, const Node& node) const override {
    const bool is_lacking = std::find(lacks.begin(), lacks.end(), node.op.name()) != lacks.end();
    return is_lacking ? std::optional<std::string>("the fake lacks it") : std::nullopt;
  }
  bool holds_state() const override { return holds_; }
  std::unique_ptr<LoadedBlock> compile(Graph graph) override {
    for (const Node& node : graph.nodes()) {
      EXPECT_TRUE(ops::bodies_of(node.op).empty());
      for (const ValueId output : node.outputs) EXPECT_TRUE(graph.shape(output).is_static());
    }
    ++compiled;
    held_states += graph.states().size();
    if (on_compile) on_compile(graph);
    return std::make_unique<FakeProgram>(std::move(graph), this);
  }

  std::vector<std::string> lacks;
  std::function<void(Graph&)> on_compile;
  int compiled = 0;
  size_t held_states = 0;
  int live_programs = 0;
  int live_executions = 0;

 private:
  struct FakeExecution final : Execution {
    FakeExecution(const Graph* program, FakeDevice* owner) : graph(program), device(owner) {
      for (const State& state : graph->states()) states.push_back(state.initial.clone());
      ++device->live_executions;
    }
    ~FakeExecution() override { --device->live_executions; }

    void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
             std::span<double>) override {
      std::vector<Tensor> arguments;
      for (const Port& port : graph->inputs()) {
        arguments.push_back(
            Tensor::wrap(graph->element(port.value), graph->shape(port.value).sizes(), inputs[arguments.size()]));
      }
      arguments.insert(arguments.end(), states.begin(), states.end());
      const std::vector<Tensor> results = evaluate(*graph, arguments);
      for (size_t i = 0; i < outputs.size(); ++i) std::memcpy(outputs[i], results[i].data(), results[i].size_bytes());
      next.clear();
      for (size_t i = 0; i < states.size(); ++i) next.push_back(results[outputs.size() + i].clone());
    }
    std::span<const StepInfo> steps() override { return {}; }
    void commit_state() override { states = next; }
    void read_state(size_t i, std::byte* target) const override {
      std::memcpy(target, states[i].data(), states[i].size_bytes());
    }
    void write_state(size_t i, const std::byte* source) override {
      std::memcpy(states[i].data(), source, states[i].size_bytes());
    }

    const Graph* graph;
    FakeDevice* device;
    std::vector<Tensor> states;
    std::vector<Tensor> next;
  };

  struct FakeProgram final : LoadedBlock {
    FakeProgram(Graph compiled, FakeDevice* owner) : graph(std::move(compiled)), device(owner) {
      ++device->live_programs;
    }
    ~FakeProgram() override { --device->live_programs; }

    std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& /*arena*/) const override {
      return std::make_unique<FakeExecution>(&graph, device);
    }

    Graph graph;
    FakeDevice* device;
  };

  bool holds_;
};

/// A compiled graph, and one runner of it.
struct Compiled {
  Compiled(Graph graph, FakeDevice& device) : Compiled(std::move(graph), Placement{{{&device, "FAKE"}}}) {}
  Compiled(Graph graph, const Placement& placement)
      : state(state_specs(graph)),
        executable(make_executable(std::move(graph), placement)),
        runner(executable->instantiate({&state})) {}

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const { return copies_of(runner->run(refs_to(inputs))); }

  StateStore state;
  std::unique_ptr<Executable> executable;
  std::unique_ptr<Runner> runner;
};

}  // namespace brink::testing
