#include "devices/vpu/vpu_device.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/half.h"
#include "base/numbers.h"
#include "devices/cpu/cpu_device.h"
#include "devices/vpu/rounding.h"
#include "devices/vpu/support.h"
#include "graph/operators/control_flow.h"

namespace brink {
namespace vpu {
namespace {

/// Shows the CPU's kernels, and the roundings between them, as one step for each node and each transfer.
class VpuExecution final : public Execution {
 public:
  VpuExecution(std::unique_ptr<Execution> on_cpu, std::span<const StepInfo> steps)
      : on_cpu_(std::move(on_cpu)),
        steps_(steps),
        owners_(on_cpu_->steps().size()),
        seconds_(owners_.size()),
        probes_(on_cpu_->probes().begin(), on_cpu_->probes().end()) {
    size_t owner = steps_.size() - 1;  // A change of layout belongs to the step that follows it.
    for (size_t i = owners_.size(); i-- > 0;)
      owners_[i] = owner = tagged_step(on_cpu_->steps()[i].origins).value_or(owner);
    for (Probe& probe : probes_) {
      if (probe.step) probe.step = owners_[*probe.step];
    }
  }

  std::span<const StepInfo> steps() override { return steps_; }
  std::span<const Probe> probes() override { return probes_; }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_seconds) override {
    if (step_seconds.empty()) return on_cpu_->run(inputs, outputs, {});
    on_cpu_->run(inputs, outputs, seconds_);
    for (size_t i = 0; i < seconds_.size(); ++i) step_seconds[owners_[i]] += std::exchange(seconds_[i], 0);
  }

  void run_probed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  Prober& prober) override {
    on_cpu_->run_probed(inputs, outputs, prober);
  }

 private:
  std::unique_ptr<Execution> on_cpu_;
  std::span<const StepInfo> steps_;
  /// For each of the CPU's steps, the index of ours.
  std::vector<size_t> owners_;
  std::vector<double> seconds_;
  std::vector<Probe> probes_;
};

class VpuBlock final : public LoadedBlock {
 public:
  VpuBlock(std::unique_ptr<LoadedBlock> on_cpu, std::vector<StepInfo> steps)
      : on_cpu_(std::move(on_cpu)), steps_(std::move(steps)) {}

  std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& arena) const override {
    return std::make_unique<VpuExecution>(on_cpu_->instantiate(arena), steps_);
  }

 private:
  std::unique_ptr<LoadedBlock> on_cpu_;
  std::vector<StepInfo> steps_;
};

bool overflows_f16(const Tensor& weights) {
  if (weights.type() != ElementType::f32) return false;
  const auto values = weights.values<float>();
  return std::any_of(values.begin(), values.end(), [](float value) {
    return std::abs(value) > kLargestF16 && std::isfinite(value) && std::isinf(f16_to_float(to_f16(value)));
  });
}

class VpuDevice final : public Device {
 public:
  explicit VpuDevice(int threads) : cpu_(make_cpu_device(threads)) {}

  bool keeps_scales_apart() const override { return true; }
  ElementType precision_for(ElementType /*declared*/) const override { return ElementType::f16; }

  Graph prepare(Graph graph, const NodeFilter& is_offered) override {
    find_overflowing_weights(graph, is_offered);
    return graph;
  }

  std::vector<std::string> notices() const override {
    std::vector<std::string> lines{format(
        "{} is emulated: it rounds to FP16 on the processor, and its times say nothing of any accelerator", kVpuName)};
    if (!overflowing_.empty()) {
      lines.push_back(format("{}: the weights of {} go past FP16's {}, and become infinite there", kVpuName,
                             quoted_list(overflowing_), kLargestF16));
    }
    return lines;
  }

  std::optional<std::string> objection(const Graph& graph, const Node& node) const override {
    return vpu::objection(graph, node);
  }
  std::optional<std::string> early_objection(const Graph& graph, const Node& node) const override {
    return vpu::objection(graph, node);
  }

  std::unique_ptr<LoadedBlock> compile(Graph graph) override {
    Rounded emulation = rounded(graph);
    graph = {};
    return std::make_unique<VpuBlock>(cpu_->compile(std::move(emulation.graph)), std::move(emulation.steps));
  }

 private:
  void find_overflowing_weights(const Graph& graph, const NodeFilter& is_offered) {
    for (const Node& node : graph.nodes()) {
      for (const Graph* body : ops::bodies_of(node.op)) find_overflowing_weights(*body, is_offered);
      if (node.origins.empty() || vpu::objection(graph, node) || !is_offered(graph, node)) continue;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const Tensor* weights = is_data(graph, node, i) ? graph.constant(node.inputs[i]) : nullptr;
        if (weights == nullptr || !overflows_f16(*weights)) continue;
        overflowing_.push_back(node.origins.front().name);
        break;
      }
    }
  }

  std::unique_ptr<Device> cpu_;
  std::vector<std::string> overflowing_;
};

}  // namespace
}  // namespace vpu

std::unique_ptr<Device> make_vpu_device(int threads) { return std::make_unique<vpu::VpuDevice>(threads); }

std::string describe_vpu() { return "An FP16-only vision accelerator with MYRIAD's short list of operators"; }

}  // namespace brink
