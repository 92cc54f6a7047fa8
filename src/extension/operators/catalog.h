#pragma once

#include "extension/operators/user_kernel.h"

namespace brink::extension {

/// Ends the notice for a SimpleGPU file that fits the model, but not the devices.
inline constexpr std::string_view kKernelsLeftOut = "do not run, since the GPU is not among the devices";

/// All the code that the user has supplied.
class Catalog final : public ops::CustomCatalog {
 public:
  void add_library(const std::string& path);
  void add_gpu_layers(const std::string& path);
  void add_operator(CustomOperator op);

  bool mentions(std::string_view type) const override;
  void bind(const std::string& node_name, ops::Custom& node) const override;

  /// What the user supplied that will not run in `graph`, a line each.
  std::vector<std::string> notices(const Graph& graph, bool has_gpu) const;

 private:
  /// A library or a SimpleGPU file. An operator of the program's own has no path.
  struct Source {
    std::string path;
    std::vector<HostOperator> operators = {};
    std::vector<std::shared_ptr<const simplegpu::Layer>> layers = {};
    std::vector<std::string> warnings = {};

    std::vector<std::string> types() const;
  };

  std::vector<Source> sources_;
};

}  // namespace brink::extension
