#pragma once

#include <set>

#include "abi.h"
#include "delegation/claims.h"
#include "delegation/tflite_file.h"

namespace brink::litert {

using delegation::NodeSet;
using delegation::Refusals;

/// A subgraph that LiteRT offers, as the choice of nodes sees it. The operators that only unpack weights are not among
/// its nodes: every piece has its own copy of them.
class Offer final : public delegation::HostGraph {
 public:
  Offer(abi::Context& context, const delegation::TfliteFile& file, size_t subgraph);

  const std::vector<delegation::HostNode>& host_nodes() const override { return nodes_; }
  std::optional<std::string> plain_objection(size_t node) const override;
  std::vector<NodeSet> pieces_without(const Refusals& refusals) const override;
  std::optional<Model> model_of(const NodeSet& set) const override { return file_.read(part_of(set)); }

  delegation::TflitePart part_of(const NodeSet& set) const;
  /// LiteRT's numbers for the nodes that it gives up.
  std::vector<int64_t> taken(const Refusals& refusals) const;

 private:
  abi::Context& context_;
  const delegation::TfliteFile& file_;
  size_t subgraph_;
  std::set<int> planned_;
  std::vector<delegation::HostNode> nodes_;
  /// By node, its operator's position in the subgraph, which is LiteRT's number for it too.
  std::vector<size_t> operators_;
};

}  // namespace brink::litert
