#pragma once

#include "compile/placement.h"
#include "compile/size_flow.h"
#include "graph/operators/opaque.h"

namespace brink {

/// Where one node runs.
struct Site {
  enum class Kind : std::uint8_t {
    device,
    host,     ///< Control flow, a node whose output shapes depend on data, or an extension that no target takes.
    sizes,    ///< Size arithmetic, which is evaluated as a block of its target is bound.
    folded,   ///< Its results are known already.
    refused,  ///< No target that it may go to can run it.
  };

  Kind kind = Kind::device;
  /// For Kind::device and Kind::sizes.
  size_t target = 0;
  /// Why there, or why nowhere. Empty for a node that simply goes to the first target.
  std::string reason = {};
  /// It has an open size, or reads what follows from one.
  bool is_open = false;
  /// The nodes that compute its size inputs from data. They must have run before it can be bound.
  std::vector<size_t> waits_for = {};
};

/// The target that the affinity gives to the first of the node's origins that it names.
std::optional<size_t> pinned_target(const Node& node, const Placement& placement);

/// Asks the device about a node whose sizes may be open.
std::optional<std::string> objection_of(const Device& device, const Graph& graph, const Node& node);

/// One for each node, leaving bodies aside. A node goes where the affinity says, or else to the first target that
/// takes it. But a reshape, or the unpacking of a weight, stays with the nodes around it if those all went elsewhere.
std::vector<Site> choose_sites(const Graph& graph, const Placement& placement);
std::vector<Site> choose_sites(const Graph& graph, const Placement& placement, const SizeFlow& flow);

/// Throws Unsupported with all of `nodes`, which the targets have objected to, unless there are none.
void refuse_on(const Placement& placement, std::span<const ops::UnsupportedNode> nodes);
/// The same with every node whose site is refused.
void require_sites(const Graph& graph, const Placement& placement, std::span<const Site> sites);

/// The source node that a node stands for in messages.
Origin main_origin(const Node& node);

/// By node: the indices of the nodes that read its outputs, once for each time that they do.
std::vector<std::vector<size_t>> readers_by_node(const Graph& graph);

}  // namespace brink
