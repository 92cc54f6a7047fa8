#include "devices/cpu/cpu_device.h"

#include <cstdio>
#include <cstring>

#include "devices/common/widen.h"
#include "devices/cpu/integer/coverage.h"
#include "devices/cpu/lower.h"
#include "devices/cpu/peaks.h"
#include "graph/evaluate.h"
#include "graph/operators/custom.h"
#include "ops/elementwise/where.h"
#include "plan/step.h"
#include "transform/integer/integer.h"

namespace brink {
namespace cpu {
namespace {

constexpr const char* kFlushKey = "CPU_FLUSH_DENORMALS";

/// For whatever has no kernel. This alone allocates as it runs, and the counters call it "reference".
void lower_to_reference(Lowering& l, const Node& node) {
  std::vector<View> inputs;
  std::vector<Address> outputs;
  for (const ValueId input : node.inputs)
    inputs.push_back(input ? l.view(input, row_major(l.shape(input).size()), Packing::dense) : View());
  for (const ValueId output : node.outputs)
    outputs.push_back(l.output(output, row_major(l.shape(output).size()), Packing::dense).address);
  std::vector<Address> touched = outputs;
  for (const View& input : inputs) touched.push_back(input.address);
  l.emit("reference", touched, [=](const Frame& frame) {
    std::vector<Tensor> tensors;
    for (const View& input : inputs)
      tensors.push_back(input.address ? Tensor::wrap(input.type, input.shape, frame.at<std::byte>(input.address))
                                      : Tensor());
    const std::vector<Tensor> results = evaluate(node, tensors);
    for (size_t i = 0; i < results.size(); ++i)
      std::memcpy(frame.at<std::byte>(outputs[i]), results[i].data(), results[i].size_bytes());
  });
}

void lower(Lowering& l, const Fused& group) {
  const Node& node = *group.node;
  const Graph& graph = l.graph();
  const ValueId operand = group.input(node.op.is<ops::Where>() ? 1 : 0);
  StepInfo step = step_of(graph, group.nodes, "");
  if (group.input_scale) {
    // The step is the convolution's, and covers the scaling too.
    const Origins& scaling = graph.producer(node.inputs[0])->origins;
    step.origins.insert(step.origins.end(), scaling.begin(), scaling.end());
  }
  step.precision = graph.element(operand ? operand : group.result);
  l.begin_step(std::move(step));

  if (std::all_of(node.outputs.begin(), node.outputs.end(),
                  [&](ValueId output) { return graph.shape(output).element_count() == 0; })) {
    for (const ValueId output : node.outputs) l.output(output, row_major(graph.shape(output).rank()), Packing::any);
    return;
  }
  for (const auto family : {lower_custom, lower_attention, lower_convolution, lower_matmul, lower_vector_elementwise,
                            lower_scalar_elementwise, lower_movement, lower_indexing, lower_resampling, lower_reduction,
                            lower_recurrent, lower_integer_elementwise, lower_integer_resampling}) {
    if (family(l, group)) return;
  }
  lower_to_reference(l, node);
}

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, const CpuTraits& traits, Denormals denormals)
      : machine_{traits, ThreadPool(threads, denormals)} {}

  Graph prepare(Graph graph, const NodeFilter& is_offered) override {
    return fuse_quantized(std::move(graph), is_offered);
  }

  std::optional<std::string> objection(const Graph& graph, const Node& node) const override {
    return early_objection(graph, node);
  }
  std::optional<std::string> early_objection(const Graph&, const Node& node) const override {
    const auto* custom = node.op.as<ops::Custom>();
    return custom != nullptr ? custom->host_objection() : std::nullopt;
  }
  bool holds_state() const override { return true; }
  ElementType precision_for(ElementType declared) const override {
    return declared == ElementType::f64 ? declared : ElementType::f32;
  }
  std::optional<double> peak_flops(ElementType precision) override { return measure_arithmetic(machine_, precision); }
  std::optional<double> peak_bandwidth() override { return measure_bandwidth(machine_); }

  std::unique_ptr<Program> compile(Graph graph) override {
    graph = widened(for_integer_kernels(std::move(graph)), machine_.weights);
    Lowering lowering(graph, machine_);
    auto unread = count_uses(graph);
    for (const Fused& group : fuse(graph)) {
      try {
        lower(lowering, group);
      } catch (const Error& error) {
        throw with_context(error, describe(*group.node));
      }
      lowering.probe_outputs(*group.nodes.back());
      // The weights of a product have been packed. Other nodes may hand on a view of a constant.
      if (!is_tuned_product(graph, *group.node) && !is_integer_product(graph, *group.node)) continue;
      const ValueId weights = group.input(1);
      if (--unread[weights.index] == 0 && graph.constant(weights) != nullptr && graph.producer(weights) == nullptr) {
        lowering.drop_if_unused(lowering.view(weights));
        graph.release_constant(weights);
      }
    }
    return lowering.finish();
  }

 private:
  Machine machine_;
};

std::string processor_name() {
  std::string name = "processor";
  if (std::FILE* info = std::fopen("/proc/cpuinfo", "re")) {
    std::array<char, 256> line{};
    while (std::fgets(line.data(), line.size(), info) != nullptr) {
      const std::vector<std::string> fields = split(line.data(), ':');
      if (fields.size() < 2 || trim(fields[0]) != "model name") continue;
      name = trim(fields[1]);
      break;
    }
    std::fclose(info);
  }
  return name;
}

}  // namespace

bool has_float_work(const Graph& graph, const Node& node) {
  const auto is_empty = [&](ValueId value) { return graph.shape(value).element_count() == 0; };
  return !node.inputs.empty() && node.inputs[0] && graph.element(node.inputs[0]) == ElementType::f32 &&
         !is_empty(node.inputs[0]) && std::none_of(node.outputs.begin(), node.outputs.end(), is_empty);
}

}  // namespace cpu

std::unique_ptr<Device> make_cpu_device(int threads, const CpuTraits& traits, Denormals denormals) {
  return std::make_unique<cpu::CpuDevice>(threads > 0 ? threads : usable_cores(), traits, denormals);
}

std::unique_ptr<Device> make_cpu_device(const DeviceOptions& options) {
  const bool flushes = options.boolean(cpu::kFlushKey).value_or(false);
  return make_cpu_device(options.threads, {}, flushes ? Denormals::flushed : Denormals::kept);
}

std::vector<DeviceSetting> cpu_settings() {
  return {{cpu::kFlushKey,
           "YES counts denormal floats as zero, which is faster on some processors",
           {"CPU_DENORMALS_OPTIMIZATION"}}};
}

std::string describe_cpu() {
  const int cores = usable_cores();
  return format("{}, {} core{}, {} kernels", cpu::processor_name(), cores, cores == 1 ? "" : "s", kernels::best_isa());
}

}  // namespace brink
