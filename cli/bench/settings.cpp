#include "bench/settings.h"

#include <algorithm>

#include "base/errors.h"
#include "base/files/mapped_file.h"
#include "base/files/output_file.h"
#include "base/json/json.h"
#include "base/threads/thread_pool.h"
#include "brink/devices.h"
#include "console.h"
#include "device_flags.h"

namespace brink::cli {
namespace {

constexpr std::int64_t kMostRequests = 1024;

/// The keys of a configuration file that stand for flags.
constexpr std::pair<std::string_view, std::string_view> kFlagsByConfigKey[] = {
    {"PERFORMANCE_HINT", "--hint"},
    {"PERFORMANCE_HINT_NUM_REQUESTS", "--nireq"},
    {"NUM_STREAMS", "--nstreams"},
    {"CPU_THROUGHPUT_STREAMS", "--nstreams"},
    {"GPU_THROUGHPUT_STREAMS", "--nstreams"},
    {"INFERENCE_NUM_THREADS", "--threads"},
    {"CPU_THREADS_NUM", "--threads"},
    {"INFERENCE_PRECISION_HINT", "--infer_precision"},
    {"CACHE_DIR", "--cache_dir"},
    {"PERF_COUNT", "--counters"},
    {"ENABLE_CPU_PINNING", "--pin"},
    {"CPU_BIND_THREAD", "--pin"}};

/// In lower case: "hetero:gpu.1,cpu" has "hetero", "gpu.1", "gpu" and "cpu".
std::vector<std::string> device_parts(const Arguments& arguments) {
  std::string name = lower_case(device_name(arguments));
  std::replace(name.begin(), name.end(), ':', ',');
  std::vector<std::string> parts;
  for (const std::string& part : split(name, ',')) {
    if (parts.emplace_back(trim(part)).starts_with("gpu.")) parts.emplace_back("gpu");
  }
  return parts;
}

bool uses_device(const Arguments& arguments, std::string_view device) {
  const std::vector<std::string> parts = device_parts(arguments);
  return std::find(parts.begin(), parts.end(), lower_case(trim(device))) != parts.end();
}

/// For the precision and the cache. A GPU that is missing is not listed, and is to be reported as that.
bool devices_take(const Arguments& arguments, const std::string& key) {
  if (uses_device(arguments, "GPU")) return true;
  for (const DeviceInfo& device : available_devices()) {
    for (const DeviceSetting& setting : device.settings) {
      const bool matches = setting.key == key || std::count(setting.aliases.begin(), setting.aliases.end(), key) > 0;
      if (matches && uses_device(arguments, device.name)) return true;
    }
  }
  return false;
}

/// A setting that the command line has already made stays as it is.
void add_setting(Arguments& arguments, std::string_view key, const std::string& value) {
  const auto given = arguments.all("--set");
  const std::string start = lower_case(key) + '=';
  const auto sets_it = [&](const std::string& pair) { return lower_case(pair).starts_with(start); };
  if (std::any_of(given.begin(), given.end(), sets_it)) return;
  std::vector<std::string> pairs(given.begin(), given.end());
  pairs.push_back(format("{}={}", key, value));
  arguments = arguments.with("--set", std::move(pairs));
}

void add_config_entry(Arguments& arguments, const std::string& key, const std::string& value) {
  const auto* known = std::find_if(std::begin(kFlagsByConfigKey), std::end(kFlagsByConfigKey),
                                   [&](const auto& entry) { return lower_case(entry.first) == lower_case(key); });
  if (known == std::end(kFlagsByConfigKey)) return add_setting(arguments, key, value);
  const std::string lower = lower_case(value);
  const bool is_default = lower.empty() || lower == "0" || lower == "no" || lower == "false" || lower == "undefined";
  if (!is_default && !arguments.has(known->second))
    arguments = arguments.with(known->second, {lower == "true" ? "YES" : value});
}

auto config_sections(std::string_view json) {
  try {
    return parse_sections(json);
  } catch (const Error& error) {
    throw InvalidArgument("{}\n  hint: expected JSON such as {}", error, R"({"CPU": {"NUM_STREAMS": "3"}})");
  }
}

void load_config(Arguments& arguments, const std::string& path) {
  const MappedFile file = MappedFile::open(path);
  try {
    for (const auto& [device, entries] : config_sections(file.bytes())) {
      if (!uses_device(arguments, device)) {
        note("{}: its settings for {} are not used on {}", path, device, device_name(arguments));
        continue;
      }
      for (const auto& [key, value] : entries) add_config_entry(arguments, key, value);
    }
  } catch (const Error& error) {
    throw with_context(error, path);
  }
}

/// A processor is kept busy by a request for each core, and an accelerator by one that runs and one that waits.
std::int64_t requests_for_throughput(const Arguments& arguments) {
  return uses_device(arguments, "GPU") ? 2 : usable_cores();
}

/// Reads "3", "AUTO" or "CPU:2,GPU:1".
std::optional<std::int64_t> stream_count(const Arguments& arguments) {
  std::optional<std::int64_t> most;
  if (!arguments.has("--nstreams")) return most;
  for (const std::string& entry : split(*arguments.text("--nstreams"), ',')) {
    const size_t colon = entry.find(':');
    if (colon != std::string::npos && !uses_device(arguments, entry.substr(0, colon))) {
      throw InvalidArgument("--nstreams: '{}' is not in the device {}", entry.substr(0, colon), device_name(arguments));
    }
    const std::string text = lower_case(trim(entry.substr(colon + 1)));
    const auto count =
        text.ends_with("auto") || text == "-1" ? requests_for_throughput(arguments) : parse_integer(text);
    if (!count || *count < 1 || *count > kMostRequests) {
      throw InvalidArgument("--nstreams: expected a count from 1 to {}, AUTO or a list such as CPU:2,GPU:1, not '{}'",
                            kMostRequests, entry);
    }
    most = std::max(most, count);
  }
  return most;
}

void settle_requests(Arguments& arguments) {
  const auto api = arguments.choice("--api", {"sync", "async"});
  const std::string hint =
      arguments.choice("--hint", {"latency", "throughput", "cumulative_throughput", "tput", "ctput", "none"})
          .value_or("none");
  const auto streams = stream_count(arguments);
  auto requests = arguments.integer("--nireq", 0, kMostRequests);
  if (requests.value_or(0) == 0) requests = streams;
  if (api == "sync" && requests > 1) warn("-api sync runs one request at a time, not {}", *requests);
  const bool wants_throughput = hint.ends_with("put") || (api == "async" && hint != "latency");
  const std::int64_t count =
      api == "sync" ? 1 : requests.value_or(wants_throughput ? requests_for_throughput(arguments) : 1);
  arguments = arguments.with("--nireq", {std::to_string(count)});
  // The helper threads serve one request at a time, and the other requests work alone. This leaves a core for each.
  if (count > 1 && !arguments.has("--threads")) {
    arguments = arguments.with("--threads", {std::to_string(std::max<std::int64_t>(1, usable_cores() - count + 1))});
  }
}

void settle_precision(Arguments& arguments) {
  const std::string text = *arguments.text("--infer_precision");
  std::string name = lower_case(text.substr(text.find(':') + 1));
  if (name.starts_with("fp")) name.erase(1, 1);
  if (devices_take(arguments, "INFERENCE_PRECISION_HINT"))
    return add_setting(arguments, "INFERENCE_PRECISION_HINT", name);
  const std::string_view own = uses_device(arguments, "VPU_SIM") ? "f16" : "f32";
  if (name == own && !uses_device(arguments, "DSP_SIM")) return;
  throw Unsupported("--infer_precision: {} cannot be set to compute in {}\n  hint: leave the flag out",
                    device_name(arguments), name);
}

}  // namespace

FlagGroup run_length_flags() {
  return {"Run",
          {{"--time -t", "SECONDS", "Run at least this long; 5 by default"},
           {"--niter", "N", "Run at least this many inferences"},
           {"--nireq", "N", "Run this many requests at once; 1 by default"},
           {"--api", "sync|async", "async starts requests with callbacks, one for each core unless -nireq is given"},
           {"--hint", "latency|throughput", "One request on all cores, or one for each core"},
           {"--latency_percentile", "N", "Report this percentile as the latency; 50 by default"}}};
}

FlagGroup compatibility_flags() {
  return {"As in benchmark_app",
          {{"--nstreams", "N", "The requests to run at once, unless -nireq is given"},
           {"--infer_precision", "TYPE", "What the device computes in, if it has a choice"},
           {"--cache_dir", "FOLDER", "Where the device keeps built programs, if it builds any"},
           {"--load_config", "FILE", "Settings by device, as JSON: {\"CPU\":{\"NUM_STREAMS\":\"3\"}}"},
           {"--dump_config", "FILE", "Write the settings of this run in that form"},
           {"--pin", "YES|NO|NUMA", "brink pins no threads, and says so if asked to"},
           {"--progress --stream_output", "", "Changes nothing: a terminal always gets a progress bar"},
           {"--inference_only", "", "Changes nothing: inputs are never copied, so only inference is timed"}}};
}

Arguments with_implied_settings(Arguments arguments) {
  if (const auto path = arguments.text("--load_config")) load_config(arguments, *path);
  settle_requests(arguments);
  if (arguments.has("--infer_precision")) settle_precision(arguments);
  if (const auto folder = arguments.text("--cache_dir"); folder && devices_take(arguments, "CACHE_DIR")) {
    add_setting(arguments, "CACHE_DIR", *folder);
  } else if (folder) {
    note("--cache_dir is not used: {} builds no programs to keep", device_name(arguments));
  }
  if (arguments.choice("--pin", {"YES", "NO", "NUMA", "HYBRID_AWARE"}).value_or("no") != "no") {
    warn("--pin: brink pins no threads\n  hint: it keeps to the cores that taskset or numactl gives it");
  }
  return arguments;
}

BenchmarkOptions benchmark_options(const Arguments& arguments) {
  const auto seconds = arguments.real("--time");
  const auto iterations = arguments.integer("--niter", 0, INT64_MAX);
  // benchmark_app takes 0 for "no such limit".
  if (seconds && (*seconds < 0 || (*seconds == 0 && iterations.value_or(0) == 0))) {
    throw InvalidArgument("--time: expected more than 0 seconds, not {}", *seconds);
  }
  if (iterations == 0 && !seconds) throw InvalidArgument("--niter: expected 1 or more, not 0");
  const double percentile = arguments.real("--latency_percentile").value_or(50);
  if (percentile <= 0 || percentile > 100) {
    throw InvalidArgument("--latency_percentile: expected more than 0 and at most 100, not {}", percentile);
  }
  return {.seconds = seconds.value_or(0),
          .iterations = iterations.value_or(0),
          .requests = static_cast<int>(arguments.integer("--nireq", 1, kMostRequests).value()),
          .asynchronous = arguments.choice("--api", {"sync", "async"}) == "async",
          .batch = arguments.integer("--batch", 1, INT64_MAX).value_or(1),
          .percentile = percentile};
}

void dump_config(const std::string& path, const Arguments& arguments) {
  const CompileOptions options = compile_options(arguments);
  Json::Members entries{{"NUM_STREAMS", *arguments.text("--nireq")},
                        {"INFERENCE_NUM_THREADS", std::to_string(options.threads)},
                        {"PERF_COUNT", options.counters ? "YES" : "NO"}};
  entries.insert(entries.end(), options.settings.begin(), options.settings.end());
  const std::string device = device_name(arguments);
  OutputFile file(path);
  file.write(Json::object({{device.substr(0, device.find(':')), Json::object(entries)}}).text() + '\n');
  file.commit();
}

}  // namespace brink::cli
