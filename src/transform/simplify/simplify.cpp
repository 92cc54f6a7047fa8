#include "transform/simplify/simplify.h"

#include "graph/copier.h"
#include "graph/rewrite.h"
#include "ops/control_flow.h"

namespace brink {
namespace {

ValueIds inline_known_branch(Patch& patch) {
  const auto* branch = patch.node().op.as<ops::If>();
  const auto condition = branch != nullptr ? patch.inputs().integers(0) : std::nullopt;
  if (!condition) return {};
  const Graph& body = condition->at(0) != 0 ? *branch->then_body : *branch->else_body;
  return inline_graph(body, patch.graph(), std::span(patch.node().inputs).subspan(1));
}

}  // namespace

Graph simplify(Graph graph, const SimplifyOptions&) {
  const std::vector<Rule> rules{inline_known_branch};
  return rewrite(std::move(graph), rules);
}

}  // namespace brink
