#include "brink/devices.h"

#include "base/json/json.h"
#include "commands/commands.h"
#include "console.h"
#include "device_flags.h"
#include "model_flags.h"

namespace brink::cli {
namespace {

ExitStatus list_devices(const Arguments& arguments) {
  std::vector<Json> list;
  std::vector<std::vector<std::string>> rows;
  for (const DeviceInfo& device : available_devices()) {
    rows.push_back({device.name, device.description + (device.emulated ? " (emulated)" : "")});
    std::vector<Json> settings;
    for (const auto& [key, description, aliases] : device.settings) {
      settings.push_back(Json::object({{"key", key}, {"description", description}, {"aliases", aliases}}));
      rows.push_back({"", format("  --set {}=...  {}", key, description)});
    }
    list.push_back(Json::object({{"name", device.name},
                                 {"description", device.description},
                                 {"emulated", device.emulated},
                                 {"settings", settings}}));
  }
  if (arguments.has("--json")) {
    write_result(Json(list).text());
  } else {
    print_table(rows);
    print("HETERO:A,B puts each node on the first of the devices A and B that can run it.");
  }
  return kDone;
}

}  // namespace

Command devices_command() {
  return {.name = "devices",
          .summary = "List what can run a model here",
          .examples = {"brink devices", "brink devices --json"},
          .groups = {{"Options", {kJsonFlag, kPluginFlag}}},
          .run = list_devices};
}

}  // namespace brink::cli
