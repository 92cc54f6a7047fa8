#include "devices/gpu/gpu_device.h"

#include "devices/common/widen.h"
#include "devices/gpu/objections.h"
#include "execute/gpu/execution.h"
#include "execute/gpu/peaks.h"
#include "execute/packed_weights.h"
#include "extension/simplegpu/launch.h"
#include "transform/integer/integer.h"

namespace brink {
namespace gpu {
namespace {

constexpr const char* kPrecisionKey = "GPU_PRECISION";
constexpr const char* kCacheKey = "CACHE_DIR";

/// Nothing leaves it to the hardware.
std::optional<bool> wants_tiles(const DeviceOptions& options) {
  const std::string given = options.text(kKernelsKey).value_or("auto");
  const std::string word = lower_case(trim(given));
  if (word == "auto") return std::nullopt;
  if (word == "tiled" || word == "direct") return word == "tiled";
  throw InvalidArgument("the setting {} must be auto, tiled or direct, not '{}'", kKernelsKey, given);
}

ElementType stored_type(const DeviceOptions& options) {
  const std::string given = options.text(kPrecisionKey).value_or("f32");
  const std::string word = lower_case(trim(given));
  const auto type = word == "fp16" ? ElementType::f16 : word == "fp32" ? ElementType::f32 : parse_element_type(word);
  if (type == ElementType::f32 || type == ElementType::f16) return *type;
  throw InvalidArgument("the setting {} must be f32 or f16, not '{}'", kPrecisionKey, given);
}

class GpuDevice final : public Device, public Backend {
 public:
  /// Where nodes would go can be asked on a machine without OpenCL.
  explicit GpuDevice(const DeviceOptions& options)
      : settings_{options.text(kDeviceKey), stored_type(options), wants_tiles(options), options.text(kCacheKey),
                  options.counters} {
    if (!options.is_query) machine_.emplace(settings_);
  }

  std::vector<std::string> notices() const override {
    return machine_ ? machine_->notices() : std::vector<std::string>();
  }
  bool holds_state() const override { return true; }
  ElementType precision_for(ElementType declared) const override {
    return declared == ElementType::f64 ? declared : settings_.real;
  }

  Graph prepare(Graph graph, const NodeFilter&) override { return expand_exact_sums(std::move(graph)); }

  std::optional<std::string> objection(const Graph& graph, const Node& node) const override {
    if (machine_ && !machine_->hardware().has_int64 && needs_int64(graph, node)) {
      return format("its kernel needs 64-bit integers, which '{}' lacks", machine_->hardware().name);
    }
    return kernel_objection(graph, node);
  }

  std::optional<std::string> early_objection(const Graph& graph, const Node& node) const override {
    return objection(graph, node);
  }

  bool runs_programs() const override { return true; }
  Graph legalize(Graph graph) const override { return widened(std::move(graph)); }
  Fusion fusion() const override { return kernel_fusion(); }
  Backend* backend() override { return this; }

  std::unique_ptr<LoadedBlock> load(Block block, std::vector<Tensor> initial, PackedWeights& packed) override {
    if (!packed.on_device) packed.on_device = std::make_shared<DeviceWeights>(machine_.value());
    return std::make_unique<GpuBlock>(std::move(block), std::move(initial), machine_.value(),
                                      std::static_pointer_cast<DeviceWeights>(packed.on_device), user_kernels_);
  }

  std::optional<double> peak_flops(ElementType precision) override {
    return is_float(precision) ? std::optional(measure_flops(machine_.value())) : std::nullopt;
  }
  std::optional<double> peak_bandwidth() override { return measure_bandwidth(machine_.value()); }

 private:
  Settings settings_;
  std::optional<Machine> machine_;
  simplegpu::Kernels user_kernels_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Device> make_gpu_device(DeviceOptions options, std::optional<int64_t> number) {
  if (number && !options.settings.emplace(gpu::kDeviceKey, std::to_string(*number)).second) {
    throw InvalidArgument("GPU.{} and the setting {} both choose an OpenCL device; give one", *number, gpu::kDeviceKey);
  }
  return std::make_unique<gpu::GpuDevice>(options);
}

std::vector<DeviceSetting> gpu_settings() {
  return {
      {gpu::kDeviceKey, "Which OpenCL device, by its number or a part of its name", {"DEVICE_ID"}},
      {gpu::kPrecisionKey, "f32, or f16 to store tensors and weights in half the memory", {"INFERENCE_PRECISION_HINT"}},
      {gpu::kKernelsKey, "tiled (through local memory) or direct; auto goes by the hardware"},
      {gpu::kCacheKey, "Where built kernels are kept; empty for nowhere"},
      {"CONFIG_FILE", "A SimpleGPU XML file of custom layers"}};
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
