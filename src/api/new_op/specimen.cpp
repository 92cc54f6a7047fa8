#include "api/new_op/specimen.h"

#include <algorithm>
#include <set>

#include "api/model_access.h"
#include "api/model_summary.h"
#include "base/errors.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"

namespace brink::new_op {
namespace {

constexpr int64_t kSampleSize = 8;

/// Stands in for the user's code while the model is read.
std::vector<TensorSpec> guess_outputs(const CustomNode&, const CustomOperator::Specs& inputs,
                                      const CustomOperator::Specs& declared) {
  const TensorSpec first = !inputs.empty() && inputs[0] ? *inputs[0] : TensorSpec{.shape = Ints{1}};
  std::vector<TensorSpec> outputs;
  for (const auto& spec : declared) {
    const bool is_whole = spec && spec->shape && std::ranges::count(*spec->shape, -1) == 0;
    outputs.push_back({spec ? spec->type : first.type, is_whole ? spec->shape : first.shape});
  }
  return outputs;
}

Origin find_origin(const Graph& graph, std::string_view op) {
  const Origins nodes = source_nodes_of(graph);
  auto found = std::ranges::find(nodes, lower_case(op), [](const Origin& node) { return lower_case(node.op); });
  if (found == nodes.end()) found = std::ranges::find(nodes, op, &Origin::name);
  if (found != nodes.end()) return *found;

  std::set<std::string> lacking;
  std::set<std::string> all;
  for (const ops::UnsupportedNode& node : ops::unsupported_nodes(graph)) lacking.insert(node.origin.op);
  for (const Origin& node : nodes) all.insert(node.op);
  const std::set<std::string>& listed = lacking.empty() ? all : lacking;
  throw InvalidArgument("it has no operator or node '{}'\n  hint: {} {}", op,
                        lacking.empty() ? "it has" : "brink lacks its",
                        quoted_list(std::vector(listed.begin(), listed.end()), 24));
}

Shape sample_shape(const Shape& shape) {
  if (!shape.is_ranked()) return {1, 3, kSampleSize, kSampleSize};
  Ints sizes;
  for (const Dim& dim : shape.dims()) sizes.push_back(dim.known().value_or(sizes.empty() ? 1 : kSampleSize));
  return sizes;
}

/// A node, and the graph or body that it is in.
struct Use {
  const Graph* graph;
  const Node* node;

  const ops::Custom& op() const { return *node->op.as<ops::Custom>(); }
  std::optional<TensorType> declared(size_t output) const {
    const ops::OptionalTypes types = op().declared.outputs_for(graph->facts(node->inputs));
    return output < types.size() ? types[output] : std::nullopt;
  }
  bool is_like_input(size_t output, size_t input) const {
    const auto type = declared(output);
    return type && input < node->inputs.size() && node->inputs[input] &&
           graph->shape(node->inputs[input]) == type->shape;
  }
};

void collect_uses(const Graph& graph, const Origin& chosen, std::vector<Use>& uses) {
  for (const Node& node : graph.nodes()) {
    for (const Graph* body : ops::bodies_of(node.op)) collect_uses(*body, chosen, uses);
    if (!node.op.is<ops::Custom>() || lower_case(node.op.name()) != lower_case(chosen.op)) continue;
    const bool is_chosen = !node.origins.empty() && node.origins.front() == chosen;
    uses.insert(is_chosen ? uses.begin() : uses.end(), {&graph, &node});
  }
}

Graph node_by_itself(const Use& use) {
  Graph graph;
  graph.info.name = "node";
  ValueIds inputs;
  for (const ValueId input : use.node->inputs) {
    if (const Tensor* constant = input ? use.graph->constant(input) : nullptr; constant != nullptr || !input) {
      inputs.push_back(input ? graph.add_constant(*constant) : input);
      continue;
    }
    const TensorType type{use.graph->element(input), sample_shape(use.graph->shape(input))};
    inputs.push_back(graph.add_input(format("input{}", inputs.size()), type));
  }
  for (const ValueId output : graph.add_node(use.node->op, inputs, use.node->origins).outputs) {
    graph.add_output(format("output{}", graph.outputs().size()), output);
  }
  return graph;
}

}  // namespace

Specimen find_specimen(const Model& model, std::string_view op) {
  const Origin chosen = find_origin(ModelAccess::graph(model), op);
  auto [extensions, remake] = ModelAccess::recipe(model);
  if (!remake) throw InvalidArgument("the model was rewritten; give it as it was read");
  const auto never_run = [](const CustomNode&, std::span<const Tensor>) { return std::vector<Tensor>(); };
  const Model probed = remake(extensions.add({.type = chosen.op, .infer = guess_outputs, .compute = never_run}));

  std::vector<Use> uses;
  collect_uses(ModelAccess::graph(probed), chosen, uses);
  if (uses.empty()) {
    std::string reason = "it is not a node that computes tensors";
    for (const ops::UnsupportedNode& node : ops::unsupported_nodes(ModelAccess::graph(probed))) {
      if (node.origin == chosen) reason = node.reason;
    }
    throw Unsupported("an extension cannot take {}: {}", describe(chosen), reason);
  }
  Specimen specimen{.graph = node_by_itself(uses.front())};
  for (const Use& use : uses) specimen.uses.push_back(use.op().source);
  for (size_t output = 0; output < specimen.node().outputs.size(); ++output) {
    const auto declared = Use{&specimen.graph, &specimen.node()}.declared(output);
    OutputRule& rule = specimen.rules.emplace_back(OutputRule{.is_declared = declared && declared->shape.is_static()});
    for (size_t input = 0; input < specimen.node().inputs.size() && !rule.like_input; ++input) {
      if (std::ranges::all_of(uses, [&](const Use& use) { return use.is_like_input(output, input); }))
        rule.like_input = input;
    }
  }
  return specimen;
}

}  // namespace brink::new_op
