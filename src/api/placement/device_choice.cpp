#include "api/placement/device_choice.h"

#include <algorithm>

#include "api/placement/affinity.h"
#include "devices/reference/reference.h"

namespace brink {
namespace {

/// Takes out of `settings` the list that OpenVINO gives to a bare HETERO.
std::string take_priorities(std::map<std::string, std::string>& settings) {
  for (const auto& [key, value] : settings) {
    const std::string word = lower_case(trim(key));
    if (word == "target_fallback" || word == "multi_device_priorities") return settings.extract(key).mapped();
  }
  return {};
}

std::vector<DeviceEntry> listed_devices(std::string_view whole_name, std::string_view list) {
  std::vector<DeviceEntry> entries;
  for (const std::string& name : split(trim(list).empty() ? "," : list, ',')) {
    if (trim(name).empty()) {
      throw InvalidArgument("'{}' lacks the name of a device\n  hint: list them by preference, as in HETERO:GPU,CPU",
                            whole_name);
    }
    DeviceEntry entry = find_device(name);
    if (std::any_of(entries.begin(), entries.end(), [&](const DeviceEntry& e) { return e.name == entry.name; })) {
      throw InvalidArgument("'{}' lists {} twice", whole_name, entry.name);
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace

std::vector<std::string> DeviceSet::notices() const {
  std::vector<std::string> all;
  for (const auto& device : devices) {
    for (std::string& notice : device->notices()) all.push_back(std::move(notice));
  }
  return all;
}

DeviceChoice::DeviceChoice(std::string_view name, CompileOptions options) : affinity_(std::move(options.affinity)) {
  const size_t colon = name.find(':');
  if (lower_case(trim(name.substr(0, colon))) == "hetero") {
    entries_ = listed_devices(name, colon == std::string_view::npos ? take_priorities(options.settings)
                                                                    : std::string(name.substr(colon + 1)));
    for (const DeviceEntry& entry : entries_) name_ += (name_.empty() ? "HETERO:" : ",") + entry.name;
  } else {
    entries_.push_back(find_device(name));
    name_ = entries_.front().name;
  }
  options_ = options_for(entries_, options);
}

bool DeviceChoice::is_reference() const { return name_ == kReferenceName; }

bool DeviceChoice::includes(std::string_view device) const {
  return std::ranges::any_of(entries_, [&](const DeviceEntry& entry) {
    return entry.name == device || entry.name.starts_with(format("{}.", device));
  });
}

std::vector<std::string> DeviceChoice::setting(std::string_view key) const {
  for (const DeviceOptions& options : options_) {
    if (options.text(key)) return options.list(key);
  }
  return {};
}

void DeviceChoice::keep_calibration_in(const std::shared_ptr<KeptCalibration>& kept) {
  for (DeviceOptions& options : options_) options.kept_calibration = kept;
}

DeviceSet DeviceChoice::open(const Graph& graph, bool is_query) const {
  DeviceSet set;
  for (const DeviceEntry& entry : entries_) set.placement.targets.push_back({nullptr, entry.name});
  if (!affinity_.empty()) {
    set.placement.affinity = std::make_shared<const std::map<std::string, size_t>>(
        resolve_affinity(affinity_, graph, set.placement.targets));
  }
  for (size_t i = 0; i < entries_.size(); ++i) {
    DeviceOptions options = options_[i];
    options.is_query = is_query;
    if (is_query) options.threads = 1;
    set.placement.targets[i].device = set.devices.emplace_back(entries_[i].make(options)).get();
  }
  return set;
}

}  // namespace brink
