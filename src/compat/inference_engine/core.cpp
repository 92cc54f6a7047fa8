#include <algorithm>

#include "brink/version.h"
#include "compat/engine/errors.h"
#include "compat/inference_engine/old_network.h"
#include "compat/inference_engine/old_request.h"
#include "ie_plugin_dispatcher.hpp"

namespace InferenceEngine {
namespace {

using brink::compat::in_old_api;
using brink::compat::OldNetwork;
using brink::compat::Source;

/// In the order of TargetDevice.
constexpr const char* kTargetDevices[] = {"AUTO", "CPU", "GPU", "FPGA", "MYRIAD", "HDDL", "GNA", "HETERO"};

}  // namespace

const Version* GetInferenceEngineVersion() noexcept {
  static const std::string build =
      brink::format("{}.{}.{}-0-brink-{}", IE_VERSION_MAJOR, IE_VERSION_MINOR, IE_VERSION_PATCH, brink::version());
  static const Version version{{2, 1}, build.c_str(), "brink"};
  return &version;
}

Core::Core() : loader_(std::make_shared<brink::compat::Loader>()) {}

std::vector<std::string> Core::GetAvailableDevices() const { return in_old_api(brink::compat::device_list); }

std::map<std::string, Version> Core::GetVersions(const std::string& device) const {
  std::map<std::string, Version> versions;
  for (const auto& [name, description] : in_old_api([&] { return brink::compat::descriptions_of(device); })) {
    (versions[name] = *GetInferenceEngineVersion()).description = description;
  }
  return versions;
}

void Core::AddExtension(const IExtensionPtr& extension, const std::string& /*device*/) {
  const std::string& path = brink::compat::required(extension, "extension").path_;
  if (!path.empty()) in_old_api([&] { loader_->add_extension(path); });
}

void Core::SetLogCallback(IErrorListener& listener) const {
  loader_->listen([&listener](const std::string& text) { listener.onError(text.c_str()); });
}

CNNNetwork Core::ReadNetwork(const std::string& path, const std::string& weights) const {
  return CNNNetwork(
      in_old_api([&] { return std::make_shared<OldNetwork>(Source(path, weights), loader_->additions()); }));
}

CNNNetwork Core::ReadNetwork(const std::string& content, const Blob::CPtr& weights) const {
  return CNNNetwork(in_old_api([&] {
    return std::make_shared<OldNetwork>(Source::in_memory(content, brink::compat::bytes_of(weights)),
                                        loader_->additions());
  }));
}

ExecutableNetwork Core::LoadNetwork(const CNNNetwork& network, const std::string& device, const Config& config) {
  const OldNetwork& old = network_of(network);
  return ExecutableNetwork(in_old_api([&] {
    return std::make_shared<brink::compat::OldLoadedNetwork>(
        loader_->load(old.network(), device, config, [&](brink::compat::Network& copy) { old.prepare(copy); }),
        old.inputs(), old.outputs());
  }));
}

QueryNetworkResult Core::QueryNetwork(const CNNNetwork& network, const std::string& device,
                                      const Config& config) const {
  return {in_old_api([&] { return loader_->query(network_of(network).network(), device, config); })};
}

void Core::SetConfig(const Config& config, const std::string& device) {
  in_old_api([&] { loader_->configure(device, config); });
}

Parameter Core::GetMetric(const std::string& device, const std::string& key) const {
  return in_old_api([&] { return loader_->property(device, key); });
}

const char* TargetDeviceInfo::name(TargetDevice device) { return kTargetDevices[static_cast<size_t>(device)]; }

TargetDevice TargetDeviceInfo::fromStr(const std::string& name) {
  const auto* const found = std::ranges::find(kTargetDevices, name);
  return found == std::end(kTargetDevices) ? TargetDevice::eDefault : static_cast<TargetDevice>(found - kTargetDevices);
}

InferencePlugin PluginDispatcher::getPluginByName(const std::string& name) const {
  if (name == "MKLDNNPlugin" || name == "clDNNPlugin") return getPluginByDevice(name == "clDNNPlugin" ? "GPU" : "CPU");
  throw Exception(brink::format("brink has no plugin '{}'\n  hint: call getPluginByDevice()", name));
}

}  // namespace InferenceEngine
