#include "api/placement/device_registry.h"

#include "api/placement/absent_device.h"
#include "api/placement/plugins.h"
#include "devices/cpu/cpu_device.h"
#include "devices/dsp/dsp_device.h"
#include "devices/gpu/gpu_device.h"
#include "devices/reference/reference.h"
#include "devices/vpu/vpu_device.h"

namespace brink {
namespace {

std::string describe_reference() { return "Plain loops over the model as it was imported, with nothing fused"; }

std::vector<DeviceEntry> all_devices() {
  std::vector<DeviceEntry> devices = built_in_devices();
  for (DeviceEntry& device : plugin_devices()) devices.push_back(std::move(device));
  return devices;
}

/// OpenVINO's GPU.0, GPU.1 and so on.
std::optional<DeviceEntry> numbered_gpu(std::string_view name) {
  const std::vector<std::string> parts = split(lower_case(trim(name)), '.');
  const auto number = parts.size() == 2 && parts[0] == "gpu" ? parse_integer(parts[1]) : std::nullopt;
  if (!number) return std::nullopt;
  const auto make = [number = *number](const DeviceOptions& options) { return make_gpu_device(options, number); };
  return DeviceEntry{format("GPU.{}", *number), describe_gpu, make, gpu_settings()};
}

}  // namespace

std::vector<DeviceEntry> built_in_devices() {
  std::vector<DeviceEntry> devices;
  devices.push_back(
      {"CPU", describe_cpu, [](const DeviceOptions& options) { return make_cpu_device(options); }, cpu_settings()});

  devices.push_back(
      {"GPU", describe_gpu, [](const DeviceOptions& options) { return make_gpu_device(options); }, gpu_settings()});

  devices.push_back({.name = kVpuName,
                     .describe = describe_vpu,
                     .make = [](const DeviceOptions& options) { return make_vpu_device(options.threads); },
                     .emulated = true});

  devices.push_back({.name = kDspName,
                     .describe = describe_dsp,
                     .make = make_dsp_device,
                     .settings = dsp_settings(),
                     .emulated = true,
                     .takes_calibration = true});

  devices.push_back({kReferenceName, describe_reference, [](const DeviceOptions&) { return make_reference_device(); }});
  return devices;
}

DeviceEntry find_device(std::string_view name) {
  std::vector<std::string> names;
  for (const DeviceEntry& device : all_devices()) {
    if (lower_case(device.name) == lower_case(trim(name))) return device;
    names.push_back(device.name);
  }
  if (auto numbered = numbered_gpu(name)) return *std::move(numbered);
  refuse_device(name, names);
}

std::vector<std::string> devices_with(const std::function<bool(const DeviceEntry&)>& test) {
  std::vector<std::string> names;
  for (const DeviceEntry& device : all_devices()) {
    if (test(device)) names.push_back(device.name);
  }
  return names;
}

std::vector<DeviceInfo> available_devices() {
  std::vector<DeviceInfo> devices;
  for (const DeviceEntry& device : all_devices()) {
    try {
      devices.push_back({device.name, device.describe(), device.emulated, device.settings});
    } catch (const Error&) {
      continue;  // Compiling for it says why it is missing.
    }
  }
  return devices;
}

}  // namespace brink
