#include "execute/gpu/machine.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "devices/gpu/gpu_device.h"
#include "execute/gpu/kernels/sources.h"

namespace brink {
namespace gpu {
namespace {

constexpr const char* kPrecisionKey = "GPU_PRECISION";
constexpr const char* kKernelsKey = "GPU_KERNELS";
constexpr const char* kCacheKey = "CACHE_DIR";

// What the tiled kernels need at most: 16 x (128 + 4 + 16) floats and 128 positions.
constexpr int64_t kTiledLocalBytes = 12 << 10;
constexpr int64_t kLeastTiledGroup = 64;

/// Nothing leaves it to the hardware.
std::optional<bool> wants_tiles(const DeviceOptions& options) {
  const std::string given = options.text(kKernelsKey).value_or("auto");
  const std::string word = lower_case(trim(given));
  if (word == "auto") return std::nullopt;
  if (word == "tiled" || word == "direct") return word == "tiled";
  throw InvalidArgument("the setting {} must be auto, tiled or direct, not '{}'", kKernelsKey, given);
}

std::string source_of(const KernelVariant& kernel, const std::string& defines) {
  std::string source;
  for (std::string define : split(defines, ' ')) {
    std::replace(define.begin(), define.end(), '=', ' ');
    if (!define.empty()) source += format("#define {}\n", define);
  }
  std::vector<std::string> files{"parameters.h", "common.cl"};
  files.insert(files.end(), kernel.headers.begin(), kernel.headers.end());
  files.push_back(kernel.name + ".cl");
  for (const std::string& file : files) {
    if (kernel_source(file).empty()) throw InternalError("there is no kernel file {}", file);
    source += format("#line 1 \"{}\"\n{}", file, kernel_source(file));
  }
  return source;
}

}  // namespace

ElementType stored_type(const DeviceOptions& options) {
  const std::string given = options.text(kPrecisionKey).value_or("f32");
  const std::string word = lower_case(trim(given));
  const auto type = word == "fp16" ? ElementType::f16 : word == "fp32" ? ElementType::f32 : parse_element_type(word);
  if (type == ElementType::f32 || type == ElementType::f16) return *type;
  throw InvalidArgument("the setting {} must be f32 or f16, not '{}'", kPrecisionKey, given);
}

void check_settings(const DeviceOptions& options) {
  stored_type(options);
  wants_tiles(options);
}

Machine::Machine(const DeviceOptions& options)
    : real(stored_type(options)),
      is_timed(options.counters),
      cache_(options.text(kCacheKey).value_or(ProgramCache::default_folder())) {
  const std::optional<bool> tiles = wants_tiles(options);
  const Hardware& device = choose_hardware(options.text(kDeviceKey));
  context_ = &Context::of(device);
  notify(format("GPU is the OpenCL device {}", describe(device)));
  if (real == ElementType::f16) notify("GPU stores tensors and weights as f16, and computes in f32");

  const auto largest_group = static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<int64_t>(
      std::min({device.largest_group, device.largest_group_sides[0], device.largest_group_sides[1]}), 1))));
  const bool can_tile = largest_group >= kLeastTiledGroup;
  if (tiles == true && !can_tile) {
    throw InvalidArgument("the setting {} is 'tiled', which needs groups of {} work-items, but '{}' has {}",
                          kKernelsKey, kLeastTiledGroup, device.name, largest_group);
  }
  is_tiled = tiles.value_or(can_tile && device.fast_local_bytes >= kTiledLocalBytes);
  is_wide = !is_tiled && device.runs_on_processor();
  if (is_wide && (device.vector_floats == 8 || device.vector_floats == 16)) width = device.vector_floats;
  // Every GPU keeps its lanes busy with 128 work-items, and can give each of them enough registers.
  group = std::min<int64_t>(is_tiled ? 128 : 64, largest_group);

  if (const auto problem = cache_.make_ready()) {
    if (const auto folder = options.text(kCacheKey)) {
      notify(format("GPU cannot keep its built kernels in {}: {}", *folder, *problem));
    }
  }
}

std::shared_ptr<const Module> Machine::module_of(const KernelVariant& kernel) {
  const std::string key = kernel.name + " " + kernel.defines;
  const std::lock_guard lock(mutex_);
  if (const auto known = modules_.find(key); known != modules_.end()) return known->second;

  // Any quotient or root may later be floored or compared, so all must be the same as on other devices.
  const bool is_exact = hardware().divides_exactly;
  const std::string defines = format("WIDTH={} GROUP={} HALF={} DIVIDES_EXACTLY={} {}", width, group,
                                     real == ElementType::f16 ? 1 : 0, is_exact ? 1 : 0, kernel.defines);
  const Build build = context_->build({source_of(kernel, defines)}, cache_);
  if (!build.module) {
    throw Unsupported(
        "the driver of '{}' cannot build brink's kernel '{}' ({}){}\n  hint: update the driver, or put this node on "
        "the CPU with {} and {}",
        hardware().name, kernel.name, build.status, build.log, Remedy{Remedy::device, {"HETERO:GPU,CPU"}},
        Remedy::affinity);
  }
  return modules_[key] = build.module;
}

void Machine::notify(std::string notice) {
  const std::lock_guard lock(mutex_);
  if (std::find(notices_.begin(), notices_.end(), notice) == notices_.end()) notices_.push_back(std::move(notice));
}

std::vector<std::string> Machine::notices() const {
  const std::lock_guard lock(mutex_);
  return notices_;
}

}  // namespace gpu

std::vector<DeviceSetting> gpu_settings() {
  return {
      {gpu::kDeviceKey, "Which OpenCL device, by its number or a part of its name", {"DEVICE_ID"}},
      {gpu::kPrecisionKey, "f32, or f16 to store tensors and weights in half the memory", {"INFERENCE_PRECISION_HINT"}},
      {gpu::kKernelsKey, "tiled (through local memory) or direct; auto goes by the hardware"},
      {gpu::kCacheKey, "Where built kernels are kept; empty for nowhere"},
      {"CONFIG_FILE", "A SimpleGPU XML file of custom layers"}};
}

}  // namespace brink
