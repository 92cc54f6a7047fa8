#pragma once

#include "api/model_access.h"
#include "api/ports.h"
#include "brink/model.h"

namespace brink {

struct Model::Impl {
  Impl(Graph imported, std::string file, std::string format_name)
      : graph(std::move(imported)), ports(graph), path(std::move(file)), format(std::move(format_name)) {}

  /// The graph itself from its last owner, so that passes can free its weights; otherwise a copy, which shares them.
  static Graph take_graph(std::shared_ptr<Impl> impl) {
    if (impl.use_count() == 1) return std::move(impl->graph);
    return impl->graph;
  }

  Graph graph;
  Ports ports;
  std::string path;
  std::string format;
  /// The other files that the source keeps weights in.
  std::vector<std::string> weight_files;
  std::optional<OnnxHeader> header;
  ModelRecipe recipe;
};

}  // namespace brink
