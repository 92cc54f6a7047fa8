#include "compat/engine/loader.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "brink/devices.h"
#include "brink/placement.h"
#include "compat/engine/errors.h"

namespace brink::compat {
namespace {

/// A SimpleGPU file is an extension to brink, which a network needs before it is loaded.
Additions take_gpu_layers(Config& config) {
  const auto entry = config.extract("CONFIG_FILE");
  if (!entry || entry.mapped().empty()) return {};
  return {.gpu_layers = {std::filesystem::absolute(entry.mapped())}};
}

void override_with(Config& config, const Config& later) {
  for (const auto& [key, value] : later) config[key] = value;
}

}  // namespace

LoadedNetwork::LoadedNetwork(CompiledModel compiled, const PortLists& lists, const std::string& name,
                             const Choice& choice, Config config)
    : model(std::move(compiled)), ports(lists), has_counters(choice.options.counters), config_(std::move(config)) {
  handles_[0].assign(ports.inputs.nodes().begin(), ports.inputs.nodes().end());
  handles_[1].assign(ports.outputs.nodes().begin(), ports.outputs.nodes().end());
  metrics_["NETWORK_NAME"] = name;
  metrics_["EXECUTION_DEVICES"] = device_names(model.device());
  metrics_["OPTIMAL_NUMBER_OF_INFER_REQUESTS"] = static_cast<unsigned>(choice.requests);
  config_["NUM_STREAMS"] = std::to_string(choice.requests);
  config_["PERF_COUNT"] = has_counters ? "YES" : "NO";
  config_.emplace("PERFORMANCE_HINT", "LATENCY");
  config_.emplace("INFERENCE_NUM_THREADS", std::to_string(choice.options.threads));
}

std::pair<Side, size_t> LoadedNetwork::find(const std::string& name) const {
  std::vector<std::string> names;
  for (const Side side : {Side::input, Side::output}) {
    if (const auto index = ports[side].find(name)) return {side, *index};
    for (const auto& port : ports[side].nodes()) {
      names.insert(names.end(), port->get_names().begin(), port->get_names().end());
    }
  }
  throw InvalidArgument("the model has no input or output '{}': it has {}", name, quoted_list(names));
}

void Loader::add_extension(const std::string& path) {
  std::string name = std::filesystem::path(path).filename();
  if (name.starts_with("lib")) name.erase(0, 3);
  if (name.starts_with("cpu_extension")) {
    return notify(format("{} is not loaded: it is OpenVINO's own, and brink has its layers built in", path));
  }
  Additions added;
  if (name.starts_with("tensorflow_call_layer")) {
    notify(format("{} is not loaded: brink itself hands the nodes that it lacks to their framework", path));
    added.offloads = true;
  } else {
    added.libraries.push_back(std::filesystem::absolute(path));
    added.read_options();  // A library that does not load is refused now.
  }
  const std::lock_guard lock(mutex_);
  additions_.merge(added);
}

void Loader::configure(const std::string& device, const Config& config) {
  Config given = modernized(config);
  const Additions added = take_gpu_layers(given);
  added.read_options();
  const std::lock_guard lock(mutex_);
  additions_.merge(added);
  override_with(config_[upper_case(device)], given);
}

void Loader::listen(Listener listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

void Loader::notify(const std::string& text) const {
  std::unique_lock lock(mutex_);
  const Listener listener = listener_ ? listener_ : print_notice;
  lock.unlock();
  listener(text);
}

Additions Loader::additions() const {
  const std::lock_guard lock(mutex_);
  return additions_;
}

ov::Any Loader::property(const std::string& device, const std::string& key) const {
  ov::AnyMap metrics;
  metrics["FULL_DEVICE_NAME"] = descriptions_of(device.empty() ? "CPU" : device).begin()->second;
  metrics["AVAILABLE_DEVICES"] = std::vector<std::string>(1);
  Config config{
      {"PERF_COUNT", "NO"}, {"PERFORMANCE_HINT", "LATENCY"}, {"NUM_STREAMS", "1"}, {"INFERENCE_NUM_THREADS", "0"}};
  const std::lock_guard lock(mutex_);
  for (const std::string& name : {std::string(), upper_case(device)}) {
    if (config_.contains(name)) override_with(config, config_.at(name));
  }
  return look_up(metrics, config, key);
}

Config Loader::settle(Network& network, const std::string& device, const Config& given) const {
  Config own = modernized(given);
  Additions all = additions();
  all.merge(take_gpu_layers(own));
  network.extend(all);

  std::unique_lock lock(mutex_);
  std::map<std::string, Config> known = config_;
  lock.unlock();
  const std::string whole = device.empty() ? "AUTO" : upper_case(device);
  const std::string kind = whole.substr(0, whole.find(':'));
  Config of_kind = known[kind];
  override_with(of_kind, own);

  Config config = known[""];
  for (const std::string& list : {whole == "AUTO" ? "CPU" : whole, of_kind["MULTI_DEVICE_PRIORITIES"]}) {
    for (const std::string& name : device_names(list)) override_with(config, known[name]);
  }
  override_with(config, known[kind]);
  override_with(config, own);
  return config;
}

std::shared_ptr<const LoadedNetwork> Loader::load(Network network, const std::string& device, const Config& config,
                                                  const std::function<void(Network&)>& prepare) const {
  const Config settled = settle(network, device, config);
  Choice choice = choose(device, settled);
  if (prepare) prepare(network);
  if (choice.device.starts_with("HETERO")) choice.options.affinity = network.affinity();
  const PortLists ports = network.ports();
  const std::string name = network.name;
  const CompiledModel model = std::move(network).release().compile(choice.device, choice.options);
  for (const std::string& text : choice.notices) notify(text);
  for (const std::string& text : model.notices()) notify(text);
  return std::make_shared<LoadedNetwork>(model, ports, name, choice, settled);
}

std::map<std::string, std::string> Loader::query(Network network, const std::string& device,
                                                 const Config& config) const {
  const Choice choice = choose(device, settle(network, device, config));
  const PlacementReport report = query_placement(network.model(), choice.device, choice.options);
  std::map<std::string, std::string> devices;
  for (const NodePlacement& node : report.nodes) {
    if (node.status == NodePlacement::Status::placed) devices[node.name] = node.device;
    if (node.status == NodePlacement::Status::folded) devices[node.name] = device_names(report.device).front();
  }
  return devices;
}

std::vector<std::string> device_list() {
  std::vector<std::string> names;
  for (const DeviceInfo& device : available_devices()) names.push_back(device.name);
  return names;
}

std::map<std::string, const char*> descriptions_of(const std::string& device) {
  static std::mutex mutex;
  static auto& kept = *new std::set<std::string>;
  const std::vector<DeviceInfo> devices = available_devices();
  std::map<std::string, const char*> descriptions;
  for (const std::string& name : device_names(device)) {
    const auto found = std::ranges::find(devices, name == "AUTO" ? "CPU" : name, &DeviceInfo::name);
    if (found == devices.end())
      throw InvalidArgument("there is no device '{}': brink has {}", name, join(device_list(), ", "));
    const std::lock_guard lock(mutex);
    descriptions[name] = kept.insert(found->description).first->c_str();
  }
  return descriptions;
}

}  // namespace brink::compat
