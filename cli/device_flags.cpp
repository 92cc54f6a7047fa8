#include "device_flags.h"

#include <set>

#include "base/errors.h"
#include "brink/devices.h"
#include "console.h"

namespace brink::cli {
namespace {

constexpr std::int64_t kMostThreads = 1024;

/// A flag that is short for --set KEY=VALUE.
struct SettingFlag {
  Flag flag;
  const char* key;
};

std::vector<SettingFlag> setting_flags() {
  std::vector<SettingFlag> flags;
  return flags;
}

std::map<std::string, std::string> settings_of(const Arguments& arguments) {
  std::map<std::string, std::string> settings;
  const auto add = [&](std::string_view key, const std::string& value) {
    const std::string& kept = settings.emplace(key, value).first->second;
    if (kept != value) throw InvalidArgument("the setting {} is given twice: '{}' and '{}'", key, kept, value);
  };
  for (const std::string& pair : arguments.all("--set")) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) throw InvalidArgument("--set: expected KEY=VALUE, not '{}'", pair);
    add(trim(std::string_view(pair).substr(0, equals)), pair.substr(equals + 1));
  }
  for (const auto& [flag, key] : setting_flags()) {
    const auto values = arguments.all(flag.names.substr(0, flag.names.find(' ')));
    if (!values.empty()) add(key, join(values, ","));
  }
  return settings;
}

}  // namespace

FlagGroup device_flags() {
  FlagGroup group{"Device",
                  {{"--device -d", "DEVICE", "One from `brink devices`, or HETERO:A,B; CPU by default"},
                   {"--threads --nthreads", "N", "Threads for one inference; all cores by default"},
                   {"--set", "KEY=VALUE", "A setting of the device; `brink devices` lists them", true},
                   {"--affinity", "FILE", "Lines of NODE DEVICE, which put those nodes on that device of HETERO"}}};
  for (const SettingFlag& setting : setting_flags()) group.flags.push_back(setting.flag);
  return group;
}

std::string device_name(const Arguments& arguments) { return arguments.text("--device").value_or("CPU"); }

CompileOptions compile_options(const Arguments& arguments) {
  CompileOptions options{.threads = static_cast<int>(arguments.integer("--threads", 0, kMostThreads).value_or(0)),
                         .counters = arguments.has("--counters"),
                         .settings = settings_of(arguments)};
  if (const auto path = arguments.text("--affinity")) options.affinity = read_affinity(*path);
  return options;
}

CompiledModel compile(Model model, const Arguments& arguments) {
  CompiledModel compiled = std::move(model).compile(device_name(arguments), compile_options(arguments));
  print_notices(compiled.notices());
  return compiled;
}

void print_notices(std::span<const std::string> notices) {
  static std::set<std::string> printed;
  for (const std::string& notice : notices) {
    if (printed.insert(notice).second) note("{}", notice);
  }
}

}  // namespace brink::cli
