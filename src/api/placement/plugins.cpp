#include "api/placement/plugins.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "extension/device/plugin.h"

namespace brink {
namespace {

constexpr const char* kPluginVariable = "BRINK_DEVICE_PLUGINS";

/// The file itself, or the libraries in the folder.
std::vector<std::string> libraries_at(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    if (entry.path().extension() == ".so") files.push_back(entry.path().string());
  }
  if (error) throw IoError("{}: {}", path, error.message());
  std::sort(files.begin(), files.end());
  return files;
}

DeviceEntry entry_of(const extension::DevicePlugin& plugin) {
  const auto text = [](const char* given) { return given != nullptr ? given : ""; };
  const brink_device& table = *plugin.table;
  DeviceEntry entry{.name = table.name, .emulated = table.emulated != 0};
  entry.make = [plugin](const DeviceOptions& options) { return extension::make_plugin_device(plugin, options); };
  entry.describe = [plugin, description = std::string(text(table.description))] {
    extension::make_plugin_device(plugin, {});  // It throws if the hardware is not there.
    return description;
  };
  for (size_t i = 0; i < table.setting_count; ++i) {
    entry.settings.push_back({table.settings[i].key, text(table.settings[i].description)});
  }
  return entry;
}

class PluginList {
 public:
  /// If the variable names a bad file, each call throws.
  static PluginList& of_process() {
    static PluginList list;
    return list;
  }

  std::vector<std::string> load(const std::string& path) {
    std::vector<std::string> names;
    for (const std::string& file : libraries_at(path)) names.push_back(add(extension::open_device_plugin(file)));
    return names;
  }

  std::vector<DeviceEntry> entries() const {
    const std::lock_guard lock(mutex_);
    std::vector<DeviceEntry> all;
    for (const extension::DevicePlugin& plugin : plugins_) all.push_back(entry_of(plugin));
    return all;
  }

 private:
  PluginList() {
    const char* paths = std::getenv(kPluginVariable);  // NOLINT(concurrency-mt-unsafe)
    try {
      for (const std::string& path : split(paths != nullptr ? paths : "", ':')) {
        if (!path.empty()) load(path);
      }
    } catch (const Error& error) {
      throw with_context(error, kPluginVariable);
    }
  }

  std::string add(const extension::DevicePlugin& plugin) {
    const std::lock_guard lock(mutex_);
    const std::string name = lower_case(plugin.table->name);
    const auto refuse = [&](std::string_view owner) {
      throw InvalidArgument("{}: the name of its device, {}, is taken by {}", plugin.library.path(), plugin.table->name,
                            owner);
    };
    for (const extension::DevicePlugin& other : plugins_) {
      if (other.library == plugin.library) return plugin.table->name;
      if (lower_case(other.table->name) == name) refuse(other.library.path());
    }
    for (const DeviceEntry& own : built_in_devices()) {
      if (lower_case(own.name) == name || name == "hetero") refuse("brink");
    }
    plugins_.push_back(plugin);
    return plugin.table->name;
  }

  mutable std::mutex mutex_;
  std::vector<extension::DevicePlugin> plugins_;
};

}  // namespace

std::vector<DeviceEntry> plugin_devices() { return PluginList::of_process().entries(); }

std::vector<std::string> load_device_plugin(const std::string& path) {
  std::vector<std::string> names = PluginList::of_process().load(path);
  if (names.empty()) throw InvalidArgument("{}: the folder holds no library whose name ends in .so", path);
  return names;
}

}  // namespace brink
