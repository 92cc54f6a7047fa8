#include "devices/dsp/dsp_program.h"

#include "ops/quantized/quantize_linear.h"

namespace brink::dsp {
namespace {

class TracingProber final : public Prober {
 public:
  /// `next` may be null.
  TracingProber(std::span<const Probe> probes, std::span<const std::optional<size_t>> numbers, Traces* traces,
                Prober* next)
      : probes_(probes), numbers_(numbers), traces_(traces), next_(next) {}

  void visit(size_t index, const Read& read, const Write& write) override {
    if (traces_ != nullptr && numbers_[index]) {
      Tensor value(probes_[index].type, probes_[index].shape);
      if (value.size() > 0) read(value.data());
      traces_->write(*numbers_[index], probes_[index], value);
    }
    if (next_ != nullptr) next_->visit(index, read, write);
  }

 private:
  std::span<const Probe> probes_;
  std::span<const std::optional<size_t>> numbers_;
  Traces* traces_;
  Prober* next_;
};

/// The integers that the DSP would work on: of each source node, and under "" those of the graph's conversions.
std::map<std::string, ElementType> integer_types(const Graph& graph) {
  std::map<std::string, ElementType> types;
  for (const Node& node : graph.nodes()) {
    const ElementType type = graph.element(node.op.is<ops::QuantizeLinear>() ? node.outputs[0] : node.inputs[0]);
    if (is_float(type)) continue;
    types.emplace(node.origins.empty() ? "" : node.origins[0].name, type);
  }
  return types;
}

class DspExecution final : public Execution {
 public:
  /// `traces` may be null. With them, its steps are not timed.
  DspExecution(std::unique_ptr<Execution> inner, const std::map<std::string, ElementType>& types, Traces* traces)
      : inner_(std::move(inner)), traces_(inner_->probes().empty() ? nullptr : traces) {
    // The processor imitates some integer kernels in float, between two conversions.
    for (StepInfo step : inner_->steps()) {
      const auto found = types.find(step.origins.empty() ? "" : step.origins[0].name);
      if (is_float(step.precision) && found != types.end()) step.precision = found->second;
      steps_.push_back(std::move(step));
    }
    if (traces != nullptr) trace_numbers_ = traces->add(inner_->probes());
  }

  std::span<const StepInfo> steps() override { return steps_; }
  std::span<const Probe> probes() override { return inner_->probes(); }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_seconds) override {
    traces_ != nullptr ? run_traced(inputs, outputs, nullptr) : inner_->run(inputs, outputs, step_seconds);
  }

  void run_probed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  Prober& prober) override {
    run_traced(inputs, outputs, &prober);
  }

 private:
  void run_traced(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs, Prober* next) {
    TracingProber prober(probes(), trace_numbers_, traces_, next);
    inner_->run_probed(inputs, outputs, prober);
  }

  std::unique_ptr<Execution> inner_;
  Traces* traces_;
  std::vector<StepInfo> steps_;
  std::vector<std::optional<size_t>> trace_numbers_;
};

class DspBlock final : public LoadedBlock {
 public:
  DspBlock(Device& host, Graph graph, Traces* traces)
      : traces_(traces), types_(integer_types(graph)), inner_(host.compile(std::move(graph))) {}

  std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& arena) const override {
    return std::make_unique<DspExecution>(inner_->instantiate(arena), types_, traces_);
  }

 private:
  Traces* traces_;
  std::map<std::string, ElementType> types_;
  std::unique_ptr<LoadedBlock> inner_;
};

}  // namespace

std::unique_ptr<LoadedBlock> compile_on(Device& host, Graph graph, Traces* traces) {
  return std::make_unique<DspBlock>(host, std::move(graph), traces);
}

}  // namespace brink::dsp
