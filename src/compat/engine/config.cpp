#include "compat/engine/config.h"

#include <algorithm>

#include "base/errors.h"
#include "base/threads/thread_pool.h"
#include "brink/devices.h"
#include "openvino/runtime/properties.hpp"

namespace brink::compat {
namespace {

constexpr std::pair<std::string_view, std::string_view> kOtherSpellings[] = {
    {"CACHE_PATH", "CACHE_DIR"},
    {"CPU_THREADS_NUM", "INFERENCE_NUM_THREADS"},
    {"CPU_THROUGHPUT_STREAMS", "NUM_STREAMS"},
    {"GPU_THROUGHPUT_STREAMS", "NUM_STREAMS"},
    {"TARGET_FALLBACK", "MULTI_DEVICE_PRIORITIES"},
};

/// These tune OpenVINO's own machinery, or allow it shortcuts. A device of brink's that has one of them is given it.
constexpr std::string_view kWithoutEffect[] = {
    "ACTIVATIONS_SCALE_FACTOR",
    "AFFINITY",
    "ALLOW_AUTO_BATCHING",
    "AUTO_BATCH_TIMEOUT",
    "CACHE_DIR",
    "CACHE_MODE",
    "CLDNN_PLUGIN_PRIORITY",
    "CLDNN_PLUGIN_THROTTLE",
    "COMPILATION_NUM_THREADS",
    "CPU_BIND_THREAD",
    "CPU_DENORMALS_OPTIMIZATION",
    "CPU_SPARSE_WEIGHTS_DECOMPRESSION_RATE",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE",
    "ENABLE_CPU_PINNING",
    "ENABLE_CPU_RESERVATION",
    "ENABLE_HYPER_THREADING",
    "ENABLE_MMAP",
    "ENABLE_RUNTIME_FALLBACK",
    "ENABLE_STARTUP_FALLBACK",
    "ENABLE_TENSOR_PARALLEL",
    "ENABLE_WEIGHTLESS",
    "EXCLUSIVE_ASYNC_REQUESTS",
    "EXECUTION_MODE_HINT",
    "FORCE_TBB_TERMINATE",
    "GPU_DISABLE_WINOGRAD_CONVOLUTION",
    "GPU_ENABLE_LOOP_UNROLLING",
    "GPU_HOST_TASK_PRIORITY",
    "GPU_PLUGIN_PRIORITY",
    "GPU_PLUGIN_THROTTLE",
    "GPU_QUEUE_PRIORITY",
    "GPU_QUEUE_THROTTLE",
    "KEY_CACHE_GROUP_SIZE",
    "LOG_LEVEL",
    "MODEL_DISTRIBUTION_POLICY",
    "MODEL_PRIORITY",
    "SCHEDULE_POLICY",
    "SCHEDULING_CORE_TYPE",
    "TBB_PARTITIONER",
    "VALUE_CACHE_GROUP_SIZE",
    "WEIGHTS_PATH",
    "WORKLOAD_TYPE",
};

/// These ask for a type to compute or to keep values in.
constexpr std::string_view kPrecisionKeys[] = {
    "ENFORCE_BF16", "INFERENCE_PRECISION_HINT", "KEY_CACHE_PRECISION", "KV_CACHE_PRECISION", "VALUE_CACHE_PRECISION",
};
constexpr std::string_view kFullPrecision[] = {"f32", "fp32", "undefined", "dynamic", "no"};

std::string modern_key(std::string_view key) {
  const std::string name = upper_case(key);
  const auto* const old = std::ranges::find(kOtherSpellings, name, [](const auto& pair) { return pair.first; });
  return old == std::end(kOtherSpellings) ? name : std::string(old->second);
}

std::string take_text(Config& config, const std::string& key) {
  const auto entry = config.extract(key);
  return entry ? entry.mapped() : "";
}

/// 0 leaves the choice to brink.
int take_count(Config& config, const std::string& key) {
  const std::string text = take_text(config, key);
  const auto count = text.empty() ? 0 : parse_integer(text).value_or(-1);
  if (count < 0 || count > INT32_MAX) throw InvalidArgument("{} must be a whole number, not '{}'", key, text);
  return static_cast<int>(count);
}

Choice choose_device(const std::string& name, const std::string& priorities) {
  const std::string whole = upper_case(trim(name));
  const std::string kind = whole.substr(0, whole.find(':'));
  const std::string listed = whole.size() > kind.size() + 1 ? whole.substr(kind.size() + 1) : upper_case(priorities);
  if (kind == "HETERO") return {"HETERO:" + listed};
  if (!kind.empty() && kind != "AUTO" && kind != "MULTI" && kind != "BATCH") return {name};

  // A list may give each device a number of requests, as "GPU(2)", or rule one out, as "-CPU".
  std::vector<std::string> wanted;
  for (const std::string& entry : split(listed, ',')) {
    const std::string one(trim(std::string_view(entry).substr(0, entry.find('('))));
    if (!one.empty() && one[0] != '-') wanted.push_back(one);
  }
  const auto present = std::ranges::find_if(wanted, [](const std::string& one) {
    return std::ranges::count(available_devices(), device_names(one).front(), &DeviceInfo::name) > 0;
  });
  Choice choice{wanted.empty() ? "CPU" : present == wanted.end() ? wanted.front() : *present};
  if (kind == "MULTI" || kind == "BATCH") {
    choice.notices.push_back(format("brink has no {} device, and runs every request on {}", kind, choice.device));
  }
  return choice;
}

int take_requests(Config& config, const std::string& device, int cores) {
  bool wants_throughput = upper_case(take_text(config, "PERFORMANCE_HINT")).ends_with("THROUGHPUT");
  const std::string streams = upper_case(config["NUM_STREAMS"]);
  if (streams.ends_with("AUTO") || streams.ends_with("NUMA") || streams == "-1" || streams == "-2") {
    wants_throughput = true;
    config.erase("NUM_STREAMS");
  }
  const int best = std::ranges::count(device_names(device), "GPU") > 0 ? 2 : cores;
  const int asked = take_count(config, "NUM_STREAMS");
  const int requests = asked > 0 ? asked : wants_throughput ? best : 1;
  const int most = take_count(config, "PERFORMANCE_HINT_NUM_REQUESTS");
  return most > 0 ? std::min(requests, most) : requests;
}

bool takes_setting(const std::string& device, const std::string& key) {
  if (upper_case(device) == "CPU") return false;  // Listing the devices loads the GPU's driver.
  for (const DeviceInfo& info : available_devices()) {
    if (std::ranges::count(device_names(device), info.name) == 0) continue;
    for (const DeviceSetting& setting : info.settings) {
      if (upper_case(setting.key) == key || std::ranges::count(setting.aliases, key, upper_case) > 0) return true;
    }
  }
  return false;
}

}  // namespace

std::string upper_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return result;
}

Config modernized(const Config& config) {
  Config result;
  for (const auto& [key, value] : config) result[modern_key(key)] = value;
  return result;
}

std::vector<std::string> device_names(const std::string& device) {
  std::vector<std::string> names = split(upper_case(device.substr(device.rfind(':') + 1)), ',');
  for (std::string& name : names) name = std::string(trim(name.substr(0, name.find_first_of(".("))));
  return names;
}

Choice choose(const std::string& name, Config config) {
  Choice choice = choose_device(name, take_text(config, "MULTI_DEVICE_PRIORITIES"));
  const int threads = take_count(config, "INFERENCE_NUM_THREADS");
  const int cores = threads > 0 ? threads : usable_cores();
  choice.requests = take_requests(config, choice.device, cores);
  // The helper threads serve one request at a time, and the other requests work alone.
  choice.options.threads = choice.requests == 1 ? threads : std::max(1, cores - choice.requests + 1);
  const std::string counters = upper_case(take_text(config, "PERF_COUNT"));
  choice.options.counters = counters == "YES" || counters == "TRUE" || counters == "1";

  for (const auto& [key, value] : config) {
    if (value.empty()) continue;
    const bool is_precision = std::ranges::count(kPrecisionKeys, key) > 0;
    if ((!is_precision && std::ranges::count(kWithoutEffect, key) == 0) || takes_setting(choice.device, key)) {
      choice.options.settings[key] = value;
    } else if (is_precision && std::ranges::count(kFullPrecision, lower_case(value)) == 0) {
      choice.notices.push_back(
          format("{} does not take {}={}, and computes in its own precision", choice.device, key, value));
    }
  }
  return choice;
}

ov::Any look_up(const ov::AnyMap& metrics, const Config& config, const std::string& key) {
  const std::string name = modern_key(key);
  if (const auto found = metrics.find(name); found != metrics.end()) return found->second;
  if (const auto found = config.find(name); found != config.end()) return found->second;

  std::vector<std::string> metric_keys{"SUPPORTED_CONFIG_KEYS"};
  std::vector<std::string> config_keys;
  std::vector<ov::PropertyName> all;
  for (const auto& entry : metrics) all.emplace_back(metric_keys.emplace_back(entry.first), false);
  for (const auto& entry : config) all.emplace_back(config_keys.emplace_back(entry.first), true);
  if (name == "SUPPORTED_METRICS") return metric_keys;
  if (name == "SUPPORTED_CONFIG_KEYS") return config_keys;
  if (name == "SUPPORTED_PROPERTIES") return all;
  throw Unsupported("brink has no property {}: it has {}", key,
                    join(std::vector<std::string>(all.begin(), all.end()), ", "));
}

}  // namespace brink::compat
