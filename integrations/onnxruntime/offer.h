#pragma once

#include "graph_view.h"

namespace brink::ort {

/// A graph that ONNX Runtime offers, as the choice of nodes sees it. The view must outlive it.
class Offer final : public delegation::HostGraph {
 public:
  explicit Offer(const GraphView& graph);

  const std::vector<delegation::HostNode>& host_nodes() const override { return nodes_; }
  std::optional<std::string> plain_objection(size_t index) const override;
  std::vector<NodeSet> pieces_without(const delegation::Refusals& refusals) const override;
  std::optional<Model> model_of(const NodeSet& set) const override;

 private:
  const GraphView& graph_;
  std::vector<delegation::HostNode> nodes_;
};

}  // namespace brink::ort
