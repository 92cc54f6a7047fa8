#pragma once

#include "openvino/core/model.hpp"
#include "openvino/runtime/infer_request.hpp"

// The version of OpenVINO whose API this is.
#define OPENVINO_VERSION_MAJOR 2026
#define OPENVINO_VERSION_MINOR 5
#define OPENVINO_VERSION_PATCH 0

namespace brink::compat {
class Loader;
}

namespace ov {

struct Version {
  const char* buildNumber;
  const char* description;
};

/// Its build number ends with brink's own version.
Version get_openvino_version() noexcept;
std::ostream& operator<<(std::ostream& out, const Version& version);
std::ostream& operator<<(std::ostream& out, const std::map<std::string, Version>& versions);

/// The device of each node that has one.
using SupportedOpsMap = std::map<std::string, std::string>;

/// Copies share their configuration and extensions. Any number of threads may use one.
class Core {
 public:
  Core();

  std::vector<std::string> get_available_devices() const;
  std::map<std::string, Version> get_versions(const std::string& device) const;
  /// Takes a library that was written for brink.
  void add_extension(const std::filesystem::path& library);

  std::shared_ptr<Model> read_model(const std::filesystem::path& path, const std::filesystem::path& weights = {}) const;
  std::shared_ptr<Model> read_model(const std::string& content, const Tensor& weights) const;

  CompiledModel compile_model(const std::shared_ptr<const Model>& model, const std::string& device,
                              const AnyMap& config = {});
  CompiledModel compile_model(const std::filesystem::path& path, const std::string& device, const AnyMap& config = {});
  CompiledModel compile_model(const std::shared_ptr<const Model>& model, const AnyMap& config = {}) {
    return compile_model(model, "AUTO", config);
  }
  CompiledModel compile_model(const std::filesystem::path& path, const AnyMap& config = {}) {
    return compile_model(path, "AUTO", config);
  }
  CompiledModel compile_model(const std::string& content, const Tensor& weights, const std::string& device,
                              const AnyMap& config = {}) {
    return compile_model(read_model(content, weights), device, config);
  }
  template <class Source, class Value, class... Values>
  CompiledModel compile_model(const Source& source, const std::string& device,
                              const std::pair<std::string, Value>& entry,
                              const std::pair<std::string, Values>&... entries) {
    return compile_model(source, device, AnyMap{entry, entries...});
  }
  template <class Source, class Value, class... Values>
  CompiledModel compile_model(const Source& source, const std::pair<std::string, Value>& entry,
                              const std::pair<std::string, Values>&... entries) {
    return compile_model(source, "AUTO", AnyMap{entry, entries...});
  }
  SupportedOpsMap query_model(const std::shared_ptr<const Model>& model, const std::string& device,
                              const AnyMap& config = {}) const;

  /// Without a device, it is for all.
  void set_property(const std::string& device, const AnyMap& config);
  void set_property(const AnyMap& config) { set_property("", config); }
  template <class Value, class... Values>
  void set_property(const std::string& device, const std::pair<std::string, Value>& entry,
                    const std::pair<std::string, Values>&... entries) {
    set_property(device, AnyMap{entry, entries...});
  }
  template <class Value, class... Values>
  void set_property(const std::pair<std::string, Value>& entry, const std::pair<std::string, Values>&... entries) {
    set_property("", AnyMap{entry, entries...});
  }
  Any get_property(const std::string& device, const std::string& key) const;
  template <class T>
  T get_property(const std::string& device, const Property<T>& key) const {
    return get_property(device, key.name()).template as<T>();
  }

 private:
  std::shared_ptr<::brink::compat::Loader> loader_;
};

}  // namespace ov
