#pragma once

#include "brink/model.h"
#include "delegation/options.h"

namespace brink::delegation {

/// Positions in HostGraph::host_nodes(), in rising order.
using NodeSet = std::vector<size_t>;
/// By position, why a node stays in the other runtime.
using Refusals = std::map<size_t, std::string>;

/// One graph of the other runtime.
class HostGraph {
 public:
  virtual ~HostGraph() = default;

  /// Each comes after those that it reads.
  virtual const std::vector<HostNode>& host_nodes() const = 0;
  /// Why the node must stay, whatever the device.
  virtual std::optional<std::string> plain_objection(size_t node) const = 0;
  /// The other nodes, in as few sets as can each run in one go.
  virtual std::vector<NodeSet> pieces_without(const Refusals& refusals) const = 0;
  /// The nodes as a model, in which they have their names. Nothing if no result of theirs is read.
  virtual std::optional<Model> model_of(const NodeSet& set) const = 0;

  CompileOptions options_for(const NodeSet& set, const Options& options) const;
};

struct Claims {
  std::vector<NodeSet> pieces;
  Refusals refusals;

  /// "CPU takes 3 of 4 nodes, in 2 pieces". `of` follows the nodes.
  std::string summary(const std::string& device, std::string_view of = {}) const;
};

/// Asks the device about each node, and joins those that it accepts into pieces.
Claims claim_nodes(const HostGraph& graph, const Options& options);

}  // namespace brink::delegation
