#include "execute/gpu/machine.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "execute/gpu/kernels/sources.h"

namespace brink::gpu {
namespace {

// What the tiled kernels need at most: 16 x (128 + 4 + 32) floats and 128 positions.
constexpr int64_t kTiledLocalBytes = 13 << 10;
constexpr int64_t kLeastTiledGroup = 64;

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

Machine::Machine(const Settings& settings)
    : real(settings.real),
      is_timed(settings.is_timed),
      cache_(settings.cache_folder.value_or(ProgramCache::default_folder())) {
  const Hardware& device = choose_hardware(settings.device);
  context_ = &Context::of(device);
  notify(format("GPU is the OpenCL device {}", describe(device)));
  if (real == ElementType::f16) notify("GPU stores tensors and weights as f16, and computes in f32");

  const auto largest_group = static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<int64_t>(
      std::min({device.largest_group, device.largest_group_sides[0], device.largest_group_sides[1]}), 1))));
  const bool can_tile = largest_group >= kLeastTiledGroup;
  if (settings.is_tiled == true && !can_tile) {
    throw InvalidArgument("the setting {} is 'tiled', which needs groups of {} work-items, but '{}' has {}",
                          kKernelsKey, kLeastTiledGroup, device.name, largest_group);
  }
  is_tiled = settings.is_tiled.value_or(can_tile && device.fast_local_bytes >= kTiledLocalBytes);
  is_wide = !is_tiled && device.runs_on_processor();
  if (is_wide && (device.vector_floats == 8 || device.vector_floats == 16)) width = device.vector_floats;
  // Every GPU keeps its lanes busy with 128 work-items, and can give each of them enough registers.
  group = std::min<int64_t>(is_tiled ? 128 : 64, largest_group);

  if (const auto problem = cache_.make_ready()) {
    if (const auto& folder = settings.cache_folder) {
      notify(format("GPU cannot keep its built kernels in {}: {}", *folder, *problem));
    }
  }
}

const std::shared_ptr<const Module>& Machine::module_of(const KernelVariant& kernel) {
  return modules_.get(kernel.name + " " + kernel.defines, [&] { return build(kernel); });
}

std::shared_ptr<const Module> Machine::build(const KernelVariant& kernel) const {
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
  return build.module;
}

void Machine::notify(const std::string& notice) {
  is_notified_.get(notice, [&] {
    const std::lock_guard lock(mutex_);
    notices_.push_back(notice);
    return true;
  });
}

std::vector<std::string> Machine::notices() const {
  const std::lock_guard lock(mutex_);
  return notices_;
}

}  // namespace brink::gpu
