#include "api/extensions/extensions_access.h"
#include "api/in_file.h"
#include "api/model_access.h"
#include "api/placement/device_choice.h"
#include "base/errors.h"
#include "extension/operators/catalog.h"

namespace brink {

struct Extensions::Impl {
  /// Changes a copy, so that other holders of `impl` see nothing, and a failure leaves it as it was.
  template <class Change>
  static void change(std::shared_ptr<const Impl>& impl, const Change& apply) {
    auto changed = impl ? std::make_shared<Impl>(*impl) : std::make_shared<Impl>();
    apply(changed->catalog);
    impl = std::move(changed);
  }

  extension::Catalog catalog;
};

Extensions& Extensions::load_library(const std::string& path) {
  Impl::change(impl_, [&](extension::Catalog& catalog) { catalog.add_library(path); });
  return *this;
}

Extensions& Extensions::load_gpu_layers(const std::string& path) {
  Impl::change(impl_, [&](extension::Catalog& catalog) { catalog.add_gpu_layers(path); });
  return *this;
}

Extensions& Extensions::add(CustomOperator op) {
  Impl::change(impl_, [&](extension::Catalog& catalog) { catalog.add_operator(std::move(op)); });
  return *this;
}

const ops::CustomCatalog* ExtensionsAccess::catalog(const Extensions& extensions) {
  return extensions.impl_ ? &extensions.impl_->catalog : nullptr;
}

Model ExtensionsAccess::for_devices(Model model, const DeviceChoice& choice, std::vector<std::string>& notices) {
  Extensions extensions = ModelAccess::recipe(model).extensions;
  if (const std::vector<std::string> files = choice.setting("CONFIG_FILE"); !files.empty()) {
    if (!ModelAccess::recipe(model).remake) {
      throw InvalidArgument(
          "{}: CONFIG_FILE comes too late for a model that was rewritten\n"
          "  hint: give the file with {}",
          ModelAccess::path(model), Remedy::gpu_layers);
    }
    for (const std::string& file : files) extensions.load_gpu_layers(file);
    model = ModelAccess::recipe(model).remake(extensions);
  }
  if (!extensions.impl_) return model;
  const bool has_gpu = choice.includes("GPU");
  const Graph& graph = ModelAccess::graph(model);
  for (std::string& line : extensions.impl_->catalog.notices(graph, has_gpu)) notices.push_back(std::move(line));
  return has_gpu ? model : ModelAccess::with_graph(model, ops::without_gpu_replacements(graph));
}

}  // namespace brink
