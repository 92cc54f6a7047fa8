#include "devices/gpu/gpu_device.h"

#include "devices/common/widen.h"
#include "devices/gpu/objections.h"
#include "execute/gpu/peaks.h"
#include "transform/integer/integer.h"

namespace brink {
namespace gpu {
namespace {

class GpuDevice final : public Device {
 public:
  /// Where nodes would go can be asked on a machine without OpenCL.
  explicit GpuDevice(const DeviceOptions& options) : real_(stored_type(options)) {
    check_settings(options);
    if (!options.is_query) machine_.emplace(options);
  }

  std::vector<std::string> notices() const override {
    return machine_ ? machine_->notices() : std::vector<std::string>();
  }
  bool holds_state() const override { return true; }
  ElementType precision_for(ElementType declared) const override {
    return declared == ElementType::f64 ? declared : real_;
  }

  Graph prepare(Graph graph, const NodeFilter&) override { return expand_exact_sums(std::move(graph)); }

  std::optional<std::string> objection(const Graph& graph, const Node& node) const override {
    if (machine_ && !machine_->hardware().has_int64 && needs_int64(graph, node)) {
      return format("its kernel needs 64-bit integers, which '{}' lacks", machine_->hardware().name);
    }
    return kernel_objection(graph, node);
  }

  std::unique_ptr<LoadedBlock> compile(Graph graph) override {
    return lower(widened(std::move(graph)), machine_.value());
  }

  std::optional<double> peak_flops(ElementType precision) override {
    return is_float(precision) ? std::optional(measure_flops(machine_.value())) : std::nullopt;
  }
  std::optional<double> peak_bandwidth() override { return measure_bandwidth(machine_.value()); }

 private:
  ElementType real_;
  std::optional<Machine> machine_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Device> make_gpu_device(DeviceOptions options, std::optional<int64_t> number) {
  if (number && !options.settings.emplace(gpu::kDeviceKey, std::to_string(*number)).second) {
    throw InvalidArgument("GPU.{} and the setting {} both choose an OpenCL device; give one", *number, gpu::kDeviceKey);
  }
  return std::make_unique<gpu::GpuDevice>(options);
}

std::string describe_gpu() {
  std::string text = "OpenCL on " + gpu::describe(gpu::choose_hardware(std::nullopt));
  const std::vector<gpu::Hardware>& all = gpu::all_hardware();
  for (size_t index = 1; index < all.size() && all[index].objection.empty(); ++index) {
    text += format("; GPU.{} is {}", index, gpu::describe(all[index]));
  }
  return text;
}

}  // namespace brink
