#include <algorithm>

#include "api/placement/device_registry.h"

namespace brink {
namespace {

constexpr int kMostThreads = 1024;

const DeviceSetting* find_setting(const DeviceEntry& device, std::string_view key) {
  const auto is_key = [wanted = lower_case(trim(key))](const std::string& known) {
    return lower_case(known) == wanted;
  };
  for (const DeviceSetting& setting : device.settings) {
    if (is_key(setting.key) || std::any_of(setting.aliases.begin(), setting.aliases.end(), is_key)) return &setting;
  }
  return nullptr;
}

[[noreturn]] void refuse_setting(std::span<const DeviceEntry> devices, const std::string& key) {
  std::vector<std::string> names;
  std::vector<std::string> keys;
  for (const DeviceEntry& device : devices) {
    names.push_back(device.name);
    for (const DeviceSetting& setting : device.settings) keys.push_back(setting.key);
  }
  const std::vector<std::string> owners =
      devices_with([&](const DeviceEntry& device) { return find_setting(device, key); });
  const std::string hint = !owners.empty() ? format("it is a setting of {}", join(owners, " and "))
                           : keys.empty()  ? format("there are no settings for {}", join(names, " or "))
                                           : format("the nearest are {}", quoted_list(nearest_names(key, keys)));
  throw InvalidArgument("'{}' is not a setting of {}\n  hint: {}", key, join(names, " or "), hint);
}

void give_calibration(std::span<const DeviceEntry> devices, const Samples& samples, std::span<DeviceOptions> options) {
  const auto takes_it = [](const DeviceEntry& device) { return device.takes_calibration; };
  if (std::none_of(devices.begin(), devices.end(), takes_it)) {
    throw InvalidArgument("calibration data is given, but no chosen device uses any\n  hint: it is for {}",
                          join(devices_with(takes_it), " and "));
  }
  for (size_t i = 0; i < devices.size(); ++i) {
    if (takes_it(devices[i])) options[i].calibration = samples;
  }
}

}  // namespace

std::vector<DeviceOptions> options_for(std::span<const DeviceEntry> devices, const CompileOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    throw InvalidArgument("the number of threads must be from 1 to {}, or 0 for one on each core, but is {}",
                          kMostThreads, options.threads);
  }
  std::vector<DeviceOptions> result(devices.size(), {.threads = options.threads, .counters = options.counters});
  for (const auto& [key, value] : options.settings) {
    bool is_taken = false;
    for (size_t i = 0; i < devices.size(); ++i) {
      const DeviceSetting* setting = find_setting(devices[i], key);
      if (setting == nullptr) continue;
      is_taken = true;
      const std::string& kept = result[i].settings.emplace(setting->key, value).first->second;
      if (kept != value)
        throw InvalidArgument("the setting {} is given twice: '{}' and '{}'", setting->key, kept, value);
    }
    if (!is_taken) refuse_setting(devices, key);
  }
  if (options.calibration) give_calibration(devices, options.calibration, result);
  return result;
}

}  // namespace brink
