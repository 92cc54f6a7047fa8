#include <algorithm>
#include <cctype>

#include "base/errors.h"
#include "extension/device/plugin.h"

namespace brink::extension {
namespace {

constexpr const char* kDeviceEntryPoint = "brink_get_device";
/// The size that it had in the first release. Nothing older exists.
constexpr size_t kLeastDeviceSize = offsetof(brink_device, run) + sizeof(void*);

bool is_device_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](unsigned char letter) {
    return letter < 0x80 && (std::isalnum(letter) != 0 || letter == '_');
  });
}

const char* fault_in(const brink_device& table) {
  if (table.struct_size < kLeastDeviceSize) return "has no struct_size";
  if (table.name == nullptr || !is_device_name(table.name)) return "needs a name of letters, digits and underscores";
  if (table.supports == nullptr || table.compile == nullptr || table.run == nullptr) {
    return "needs the functions supports, compile and run";
  }
  for (size_t i = 0; i < table.setting_count; ++i) {
    if (table.settings == nullptr || table.settings[i].key == nullptr) return "has a setting without a key";
  }
  return nullptr;
}

}  // namespace

DevicePlugin open_device_plugin(const std::string& path) {
  const SharedLibrary library = SharedLibrary::open(path);
  const auto entry_point = library.find<const brink_device*()>(kDeviceEntryPoint);
  if (entry_point == nullptr) {
    const bool has_operators = library.find<void()>("brink_get_extension") != nullptr;
    throw InvalidArgument("{}: it is not a device plugin: it has no entry point {}\n  hint: {}", path,
                          kDeviceEntryPoint,
                          has_operators ? Hint("it has operators, which {} loads", Remedy::extension)
                                        : Hint("define it as brink/c/device.h declares it"));
  }
  const brink_device* table = entry_point();
  if (table == nullptr) throw InvalidArgument("{}: its {} returned null", path, kDeviceEntryPoint);
  if (table->version != BRINK_DEVICE_VERSION) {
    throw Unsupported(
        "{}: it is for version {} of the device interface, but brink has version {}\n"
        "  hint: build it again with this brink's headers",
        path, table->version, BRINK_DEVICE_VERSION);
  }
  if (const char* fault = fault_in(*table)) throw InvalidArgument("{}: its brink_device {}", path, fault);
  return {library, table};
}

}  // namespace brink::extension
