#pragma once

#include "cpp/ie_cnn_network.h"
#include "cpp/ie_infer_request.hpp"
#include "ie_plugin_config.hpp"

namespace brink::compat {
class Loader;
}

namespace InferenceEngine {

/// A library that was written for brink. It is final, since a class of OpenVINO's kind could not be called.
class Extension final {
 public:
  /// Without a path, it is the library of OpenVINO's own layers, which brink has built in.
  explicit Extension(std::string path = {}) : path_(std::move(path)) {}

 private:
  friend class Core;
  std::string path_;
};

using IExtension = Extension;
using IExtensionPtr = std::shared_ptr<IExtension>;

template <class T>
std::shared_ptr<T> make_so_pointer(const std::string& path) {
  return std::make_shared<T>(path);
}

namespace Extensions::Cpu {
using CpuExtensions = Extension;
}

/// Hears the notices that would go to stderr. Errors are thrown.
class IErrorListener {
 public:
  virtual ~IErrorListener() = default;
  virtual void onError(const char* message) noexcept = 0;
};

struct QueryNetworkResult {
  /// The device of each layer that has one.
  std::map<std::string, std::string> supportedLayersMap;
  StatusCode rc = OK;
};

/// Copies share their configuration and extensions. Any number of threads may use one.
class Core {
 public:
  using Config = std::map<std::string, std::string>;

  Core();

  std::vector<std::string> GetAvailableDevices() const;
  std::map<std::string, Version> GetVersions(const std::string& device) const;
  void AddExtension(const IExtensionPtr& extension, const std::string& device = {});
  /// The listener must live as long as networks are loaded.
  void SetLogCallback(IErrorListener& listener) const;

  CNNNetwork ReadNetwork(const std::string& path, const std::string& weights = {}) const;
  CNNNetwork ReadNetwork(const std::string& content, const Blob::CPtr& weights) const;
  ExecutableNetwork LoadNetwork(const CNNNetwork& network, const std::string& device, const Config& config = {});
  ExecutableNetwork LoadNetwork(const std::string& path, const std::string& device, const Config& config = {}) {
    return LoadNetwork(ReadNetwork(path), device, config);
  }
  QueryNetworkResult QueryNetwork(const CNNNetwork& network, const std::string& device,
                                  const Config& config = {}) const;

  /// Without a device, it is for all.
  void SetConfig(const Config& config, const std::string& device = {});
  Parameter GetMetric(const std::string& device, const std::string& key) const;
  Parameter GetConfig(const std::string& device, const std::string& key) const {
    return GetMetric(device, key).as<std::string>();
  }

 private:
  std::shared_ptr<::brink::compat::Loader> loader_;
};

}  // namespace InferenceEngine
