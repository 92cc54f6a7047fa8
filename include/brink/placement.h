#pragma once

#include "brink/model.h"

namespace brink {

/// Where one node of the source model would run.
struct NodePlacement {
  enum class Status : std::uint8_t {
    placed,       ///< It runs on `device`, alone or fused with others.
    folded,       ///< Nothing is left of it at run time.
    unsupported,  ///< compile() would refuse it.
    unknown,      ///< Its types depend on a node that brink cannot read.
  };

  std::string name;
  std::string op;
  Status status = Status::placed;
  /// Empty unless it is placed.
  std::string device = {};
  /// Its index in PlacementReport::pieces. The nodes in the body of a branch or loop have that of the branch or loop.
  std::optional<std::size_t> piece = {};
  /// Why there, or why nowhere. Empty for a node that simply goes to the first device.
  std::string reason = {};
};

std::string to_string(NodePlacement::Status status);

/// Nodes that one device runs in one go.
struct PlacementPiece {
  std::string device;
  /// What it is given in each inference, weights aside. Nothing while a size is open.
  std::optional<std::int64_t> input_bytes = {};
};

struct PlacementReport {
  /// As CompiledModel::device() would spell it.
  std::string device;
  /// Every node of the source model, in its order.
  std::vector<NodePlacement> nodes = {};
  /// In the order in which they run. Empty if a node is unsupported.
  std::vector<PlacementPiece> pieces = {};
  /// A size is open, so a device may yet turn down a node when it meets the real sizes.
  bool is_provisional = false;
  /// What the devices want the user to know, as CompiledModel::notices() has it.
  std::vector<std::string> notices = {};
};

/// What Model::compile() would do with the same arguments, without compiling anything.
PlacementReport query_placement(const Model& model, std::string_view device = "CPU",
                                const CompileOptions& options = {});

}  // namespace brink
