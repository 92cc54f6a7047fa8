#pragma once

#include "brink/model.h"
#include "brink/onnx_header.h"
#include "graph/graph.h"

namespace brink {

/// How a model came to be. Nodes go to the user's code as they are read, so code that is given later, as the setting
/// CONFIG_FILE is, takes a second reading.
struct ModelRecipe {
  Extensions extensions = {};
  /// The same model with other extensions. Empty if it cannot be made again.
  std::function<Model(const Extensions&)> remake = {};
};

/// The inside of a Model, for the rest of the library.
struct ModelAccess {
  /// As imported and transformed, but not simplified.
  static const Graph& graph(const Model& model);
  /// The graph itself from the last copy of a model, so that passes can free its weights.
  static Graph take_graph(Model model);
  /// What errors about the model begin with.
  static const std::string& path(const Model& model);
  /// The same file and format, around another graph.
  static Model with_graph(const Model& model, Graph graph);
  /// For a model that was built in memory.
  static Model from_graph(Graph graph, std::string path, std::string format);
  /// The other files that a model has just been read from, which save() must not replace.
  static void set_weight_files(Model& model, std::vector<std::string> paths);
  static const std::optional<OnnxHeader>& header(const Model& model);
  /// For a model that has just been made.
  static void set_header(Model& model, std::optional<OnnxHeader> header);
  static const ModelRecipe& recipe(const Model& model);
  /// For a model that has just been made.
  static void set_recipe(Model& model, ModelRecipe recipe);
};

}  // namespace brink
