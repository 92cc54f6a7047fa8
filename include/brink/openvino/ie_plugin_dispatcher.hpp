#pragma once

#include "ie_core.hpp"

// What came before Core, in the first releases of 2019.
namespace InferenceEngine {

enum class TargetDevice { eDefault, eCPU, eGPU, eFPGA, eMYRIAD, eHDDL, eGNA, eHETERO };

struct TargetDeviceInfo {
  static const char* name(TargetDevice device);
  /// eDefault, which is the processor, if there is none of that name.
  static TargetDevice fromStr(const std::string& name);
};

/// A Core for one device.
class InferencePlugin {
 public:
  InferencePlugin() = default;
  explicit InferencePlugin(std::string device) : device_(std::move(device)) {}

  const Version* GetVersion() const { return GetInferenceEngineVersion(); }
  void GetVersion(const Version*& version) const { version = GetVersion(); }
  void AddExtension(const IExtensionPtr& extension) { core_.AddExtension(extension); }
  void SetConfig(const Core::Config& config) { core_.SetConfig(config); }
  void SetLogCallback(IErrorListener& listener) { core_.SetLogCallback(listener); }
  ExecutableNetwork LoadNetwork(const CNNNetwork& network, const Core::Config& config) {
    return last_ = core_.LoadNetwork(network, device_, config);
  }
  /// Those of the only request of the network that was loaded last.
  std::map<std::string, InferenceEngineProfileInfo> GetPerformanceCounts() const {
    return last_.only_request("GetPerformanceCounts()").GetPerformanceCounts();
  }
  void GetPerformanceCounts(std::map<std::string, InferenceEngineProfileInfo>& counts, std::nullptr_t) const {
    counts = GetPerformanceCounts();
  }
  /// It is its own InferenceEnginePluginPtr.
  InferencePlugin* operator->() { return this; }

 private:
  Core core_;
  std::string device_;
  ExecutableNetwork last_;
};

using InferenceEnginePluginPtr = InferencePlugin;

class PluginDispatcher {
 public:
  /// The folders are where OpenVINO's own libraries were, and are not used.
  explicit PluginDispatcher(const std::vector<std::string>& /*folders*/ = {}) {}

  InferencePlugin getPluginByDevice(const std::string& device) const { return InferencePlugin(device); }
  InferencePlugin getSuitablePlugin(TargetDevice device) const {
    return getPluginByDevice(TargetDeviceInfo::name(device));
  }
  /// "MKLDNNPlugin" or "clDNNPlugin".
  InferencePlugin getPluginByName(const std::string& name) const;
};

inline std::string fileNameToString(const std::string& name) { return name; }
inline std::string stringToFileName(const std::string& name) { return name; }

}  // namespace InferenceEngine

using file_name_t = std::string;
