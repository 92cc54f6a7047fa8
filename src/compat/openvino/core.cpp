#include "openvino/runtime/core.hpp"

#include "brink/version.h"
#include "compat/engine/errors.h"
#include "compat/engine/loader.h"

namespace ov {
namespace {

using brink::compat::in_new_api;
using brink::compat::required;
using brink::compat::Source;

brink::compat::Config as_text(const AnyMap& config) {
  brink::compat::Config text;
  for (const auto& [key, value] : config) {
    std::ostringstream words;
    value.print(words);
    text[key] = words.str();
  }
  return text;
}

}  // namespace

Version get_openvino_version() noexcept {
  static const std::string build = brink::format("{}.{}.{}-0-brink-{}", OPENVINO_VERSION_MAJOR, OPENVINO_VERSION_MINOR,
                                                 OPENVINO_VERSION_PATCH, brink::version());
  return {build.c_str(), "brink"};
}

std::ostream& operator<<(std::ostream& out, const Version& version) {
  return out << version.description << "\n    Build   : " << version.buildNumber << '\n';
}

std::ostream& operator<<(std::ostream& out, const std::map<std::string, Version>& versions) {
  for (const auto& [device, version] : versions) out << device << ": " << version;
  return out;
}

Core::Core() : loader_(std::make_shared<brink::compat::Loader>()) {}

std::vector<std::string> Core::get_available_devices() const { return in_new_api(brink::compat::device_list); }

std::map<std::string, Version> Core::get_versions(const std::string& device) const {
  std::map<std::string, Version> versions;
  for (const auto& [name, description] : in_new_api([&] { return brink::compat::descriptions_of(device); })) {
    versions[name] = {get_openvino_version().buildNumber, description};
  }
  return versions;
}

void Core::add_extension(const std::filesystem::path& library) {
  in_new_api([&] { loader_->add_extension(library); });
}

std::shared_ptr<Model> Core::read_model(const std::filesystem::path& path, const std::filesystem::path& weights) const {
  return in_new_api(
      [&] { return std::make_shared<Model>(brink::compat::Network(Source(path, weights), loader_->additions())); });
}

std::shared_ptr<Model> Core::read_model(const std::string& content, const Tensor& weights) const {
  return in_new_api([&] {
    std::string bytes = weights ? std::string(static_cast<const char*>(weights.data()), weights.get_byte_size()) : "";
    return std::make_shared<Model>(
        brink::compat::Network(Source::in_memory(content, std::move(bytes)), loader_->additions()));
  });
}

CompiledModel Core::compile_model(const std::shared_ptr<const Model>& model, const std::string& device,
                                  const AnyMap& config) {
  return CompiledModel(
      in_new_api([&] { return loader_->load(network_of(required(model, "model")), device, as_text(config)); }));
}

CompiledModel Core::compile_model(const std::filesystem::path& path, const std::string& device, const AnyMap& config) {
  return CompiledModel(
      in_new_api([&] { return loader_->load({Source(path, ""), loader_->additions()}, device, as_text(config)); }));
}

SupportedOpsMap Core::query_model(const std::shared_ptr<const Model>& model, const std::string& device,
                                  const AnyMap& config) const {
  return in_new_api([&] { return loader_->query(network_of(required(model, "model")), device, as_text(config)); });
}

void Core::set_property(const std::string& device, const AnyMap& config) {
  in_new_api([&] { loader_->configure(device, as_text(config)); });
}

Any Core::get_property(const std::string& device, const std::string& key) const {
  return in_new_api([&] { return loader_->property(device, key); });
}

}  // namespace ov
