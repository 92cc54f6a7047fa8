#include "device_flags.h"

#include <set>

#include "base/errors.h"
#include "brink/devices.h"
#include "console.h"
#include "quantize/sample_files.h"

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
  flags.push_back({{"--tensor_bits", "8|16", "DSP_SIM: the width of its integers; 8 by default"}, "tensor_bits"});
  flags.push_back(
      {{"--deny_list", "OPERATORS", "DSP_SIM: leave these to the next device of HETERO", true}, "deny_list"});
  flags.push_back(
      {{"--debug_level", "N", "DSP_SIM: 3 writes each layer's integers, and 4 its floats too"}, "debug_level"});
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
                   {"--seed", "N", "Makes the model's random operators repeat their numbers"},
                   {"--set", "KEY=VALUE", "A setting of the device; `brink devices` lists them", true},
                   {"--affinity", "FILE", "Lines of NODE DEVICE, which put those nodes on that device of HETERO"}}};
  group.flags.push_back({"--calibration", kCalibrationFlag.value, "DSP_SIM: typical inputs, as for quantize", true});
  group.flags.push_back({"--max_state_length", "N", "Refuse a step that would make a growing state longer"});
  group.flags.push_back(kPluginFlag);
  for (const SettingFlag& setting : setting_flags()) group.flags.push_back(setting.flag);
  return group;
}

std::string device_name(const Arguments& arguments) { return arguments.text("--device").value_or("CPU"); }

CompileOptions compile_options(const Arguments& arguments) {
  CompileOptions options{.threads = static_cast<int>(arguments.integer("--threads", 0, kMostThreads).value_or(0)),
                         .counters = arguments.has("--counters"),
                         .settings = settings_of(arguments),
                         .max_state_length = arguments.integer("--max_state_length", 1, INT64_MAX)};
  if (const auto seed = arguments.integer("--seed", 0, INT64_MAX)) options.seed = *seed;
  if (const auto path = arguments.text("--affinity")) options.affinity = read_affinity(*path);
  return options;
}

CompileOptions compile_options(const Arguments& arguments, const Model& model) {
  CompileOptions options = compile_options(arguments);
  options.calibration = samples_from(arguments, "--calibration", model);
  return options;
}

CompiledModel compile(Model model, const Arguments& arguments) {
  CompileOptions options = compile_options(arguments, model);
  std::optional<ProgressBar> bar(std::in_place, "calibrating");
  if (const Samples samples = options.calibration) {
    options.calibration.read = [&bar, samples](size_t index) {
      bar->show(static_cast<double>(index + 1) / static_cast<double>(samples.count));
      return samples.read(index);
    };
  }
  CompiledModel compiled = std::move(model).compile(device_name(arguments), options);
  bar.reset();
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
