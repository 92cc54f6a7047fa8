#include "runtime/device_registry.h"

#include <array>

#include "brink/devices.h"
#include "devices/cpu/cpu_device.h"
#include "devices/reference/reference.h"

namespace brink {
namespace {

std::string describe_reference() { return "Plain loops over the model as it was imported, with nothing fused"; }

std::unique_ptr<Device> make_cpu(int threads) { return make_cpu_device(threads); }

constexpr std::array kDevices{
    DeviceEntry{"CPU", describe_cpu, make_cpu},
    DeviceEntry{kReferenceName, describe_reference, nullptr},
};

}  // namespace

const DeviceEntry& find_device(std::string_view name) {
  std::vector<std::string> names;
  for (const DeviceEntry& device : kDevices) {
    if (lower_case(device.name) == lower_case(trim(name))) return device;
    names.emplace_back(device.name);
  }
  throw InvalidArgument("there is no device '{}'; the devices are {}", name, quoted_list(names));
}

std::vector<DeviceInfo> available_devices() {
  std::vector<DeviceInfo> devices;
  for (const DeviceEntry& device : kDevices) devices.push_back({device.name, device.describe()});
  return devices;
}

}  // namespace brink
