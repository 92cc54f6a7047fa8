#pragma once

#include "brink/compiled_model.h"
#include "graph_view.h"

namespace brink::ort {

constexpr const char* kProviderName = "BrinkExecutionProvider";

/// The provider options of one session.
class Options {
 public:
  explicit Options(const OrtSessionOptions* session);

  /// Throws if a list names a layer that is not in the graph.
  void require_names_in(const GraphView& graph) const;
  /// Why the user's lists keep the node in ONNX Runtime.
  std::optional<std::string> objection(const NodeView& node) const;
  /// A device refuses names that its model lacks, so each piece is given only its own.
  CompileOptions for_piece(const GraphView& graph, const NodeSet& set) const;

  std::string device = "CPU";
  std::optional<size_t> most_pieces;
  /// How many runs a device that has to quantise may learn from.
  size_t calibration_frames = 0;

 private:
  void set(const std::string& key, const std::string& value);

  CompileOptions compile_;
  std::vector<std::string> denied_types_;
  /// By option, the layers that it names.
  std::map<std::string, std::vector<std::string>> name_lists_;
};

}  // namespace brink::ort
