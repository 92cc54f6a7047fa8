// The order of the passes: gather spelled-out functions, simplify bodies, choose layouts, and then fold arithmetic into
// weights, which needs the Transposes out of the way. Each stage runs its rules together with the clean-up rules, until
// none applies.
#include "transform/simplify/simplify.h"

#include <algorithm>

#include "graph/operators/control_flow.h"
#include "transform/simplify/assertions.h"
#include "transform/simplify/rules.h"

namespace brink {
namespace {

using namespace simplification;
using Rules = std::vector<Rule>;

Graph rewrite_with_cleanup(Graph graph, const Rules& more) {
  Rules rules{inline_known_branch, remove_no_op,           remove_neutral_operand, remove_empty_parts,
              merge_reshapes,      fix_reshape_sizes,      merge_transposes,       read_shape_before_transpose,
              simplify_assertion,  common_subexpressions()};
  rules.insert(rules.end(), more.begin(), more.end());
  return rewrite(std::move(graph), rules);
}

/// Comes before weights take in arithmetic, which would tear apart the functions that it is part of.
Graph normalized(Graph graph, const SimplifyOptions& options) {
  Rules rules;
  if (options.fuse) {
    rules = {expand_batch_norm,      square_by_multiplying,      recognize_clip,      recognize_leaky_relu,
             recognize_hard_sigmoid, recognize_gated_activation, recognize_layer_norm};
  }
  rules.insert(rules.end(), {reduce_transpose_rank, sink_transpose});
  return rewrite_with_cleanup(std::move(graph), rules);
}

Graph with_fewest_transposes(Graph graph) {
  // Real models need one or two passes: more only where regions share a Transpose.
  constexpr int kMostPasses = 8;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    std::optional<Graph> better = with_better_layouts(graph);
    if (!better) break;
    graph = {};
    graph = rewrite_with_cleanup(*std::move(better), {reduce_transpose_rank});
  }
  return graph;
}

Graph fused(Graph graph, const SimplifyOptions& options) {
  Rules rules{transpose_to_reshape, sink_squeeze_after_conv, hoist_unsqueeze_before_conv};
  if (options.computed_axes) rules.emplace_back(squeeze_without_branches);
  if (options.fuse && options.fold_scales) {
    rules.insert(rules.end(), {fold_affine_after_conv, fold_affine_after_matmul, fold_affine_after_layer_norm,
                               fold_scale_before_conv});
  }
  if (options.fuse) {
    rules.insert(rules.end(), {fold_channel_order_before_conv, fold_pad_into_window, fold_slice_into_conv});
  }
  return rewrite_with_cleanup(std::move(graph), rules);
}

Graph with_simple_bodies(Graph graph, const SimplifyOptions& options) {
  const auto has_bodies = [](const Node& node) { return !ops::bodies_of(node.op).empty(); };
  if (std::none_of(graph.nodes().begin(), graph.nodes().end(), has_bodies)) return graph;
  const auto simplify_body = [&](Graph body) { return simplify(std::move(body), options); };
  const Rules rules{[&](Patch& patch) { return simplify_bodies(patch, simplify_body); }};
  return rewrite(std::move(graph), rules, {.most_rounds = 1});
}

}  // namespace

Graph simplify(Graph graph, const SimplifyOptions& options) {
  graph = normalized(std::move(graph), options);
  graph = with_simple_bodies(std::move(graph), options);
  graph = with_fewest_transposes(std::move(graph));
  graph = fused(std::move(graph), options);
  return options.portable ? rewrite(std::move(graph), Rules{resize_on_last_axes, merge_transposes}, {.most_rounds = 2})
                          : std::move(graph);
}

}  // namespace brink
