#include "devices/cpu/cpu_device.h"

#include "devices/common/widen.h"
#include "devices/cpu/integer_forms.h"
#include "execute/cpu/coverage.h"
#include "execute/cpu/execution.h"
#include "execute/cpu/peaks.h"
#include "graph/operators/custom.h"
#include "kernels/processor.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/dynamic.h"
#include "transform/attention/gather.h"
#include "transform/integer/dynamic.h"
#include "transform/integer/integer.h"

namespace brink {
namespace cpu {
namespace {

constexpr const char* kFlushKey = "CPU_FLUSH_DENORMALS";

std::optional<size_t> addends_of(FactTable facts, const Node& node) {
  if (is_tuned_product(facts, node) || node.op.is<ops::DynamicProduct>()) return 1;
  return is_tuned_arithmetic(facts, node) && !activation_of(facts, node) ? std::optional<size_t>(0) : std::nullopt;
}

bool applies(FactTable facts, const Node& node, const Node& next) {
  const auto activation = activation_of(facts, next);
  const Shape& result = facts.shape(node.outputs[0]);
  if (!activation || activation->is_cheap() || !is_tuned_product(facts, node) || !result.is_ranked())
    return activation.has_value();
  // A slow activation of a few columns would leave most lanes idle, and is better as a step of its own.
  return result[node.op.is<ops::MatMul>() ? result.rank() - 1 : 1].known().value_or(8) >= 8;
}

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, const CpuTraits& traits, Denormals denormals) : backend_(threads, traits, denormals) {}

  Graph prepare(Graph graph, const NodeFilter& is_offered) override {
    return fuse_quantized(fuse_dynamic(std::move(graph)), is_offered);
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
  std::optional<double> peak_flops(ElementType precision) override {
    return measure_arithmetic(backend_.machine(), precision);
  }
  std::optional<double> peak_bandwidth() override { return measure_bandwidth(backend_.machine()); }

  bool runs_programs() const override { return true; }
  bool is_host() const override { return true; }
  Graph legalize(Graph graph) const override {
    return widened(gather_attention(for_integer_kernels(std::move(graph))), LargeWeights::encoded);
  }
  Backend* backend() override { return &backend_; }

  Fusion fusion() const override {
    return {.addends = addends_of, .applies = applies, .has_bias = true, .has_input_scale = true};
  }

 private:
  CpuBackend backend_;
};

}  // namespace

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
  return format("{}, {} core{}, {} kernels", kernels::processor().name, cores, cores == 1 ? "" : "s",
                kernels::best_isa());
}

}  // namespace brink
