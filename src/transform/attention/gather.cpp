#include "transform/attention/gather.h"

#include <algorithm>

#include "graph/operators/build.h"
#include "ops/reduction/softmax.h"
#include "transform/attention/patterns.h"
#include "transform/simplify/rules.h"

namespace brink {
namespace {

/// Each pattern has one of these.
bool may_be_gathered(const Node& node) {
  return node.op.is<ops::Softmax>() || node.op.is<ops::Reduce>() || node.op == ops::Unary{ops::Unary::Function::neg} ||
         node.op == ops::Binary{ops::Binary::Function::sub};
}

}  // namespace

Graph gather_attention(Graph graph) {
  if (std::ranges::none_of(graph.nodes(), may_be_gathered)) return graph;
  bool has_changed = false;
  const Rule gather[] = {[&](Patch& patch) {
    for (const auto rule : {attention::gather_heads, attention::gather_rotation, simplification::recognize_rms_norm}) {
      if (ValueIds results = rule(patch); !results.empty()) {
        has_changed = true;
        return results;
      }
    }
    return ValueIds{};
  }};
  graph = rewrite(std::move(graph), gather, {.most_rounds = 1});
  // Each layer has worked out its masks and tables for itself.
  const Rule share[] = {simplification::common_subexpressions()};
  return has_changed ? rewrite(std::move(graph), share, {.most_rounds = 1}) : std::move(graph);
}

}  // namespace brink
