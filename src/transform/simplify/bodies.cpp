#include <algorithm>

#include "brink/error.h"
#include "graph/copier.h"
#include "graph/operators/build.h"
#include "graph/operators/control_flow.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/rules.h"

namespace brink::simplification {
namespace {

/// Nothing if the body cannot run on its arguments. That is an error only if it is ever asked to.
std::optional<Graph> unless_it_fails(const std::function<Graph()>& make) {
  try {
    return make();
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal) throw;
    return std::nullopt;
  }
}

void mark_read_inputs(const Graph& body, std::vector<bool>& read) {
  const auto uses = count_uses(body);
  for (size_t i = 0; i < read.size(); ++i) read[i] = read[i] || uses[body.inputs()[i].value.index] > 0;
}

ops::Body with_inputs(const Graph& body, const std::vector<bool>& kept) {
  Graph result;
  result.info = body.info;
  Copier copier(body, result);
  for (size_t i = 0; i < kept.size(); ++i) {
    const Port& port = body.inputs()[i];
    if (kept[i]) copier.bind(port.value, result.add_input(port.name, body.fact(port.value).type));
  }
  for (const Node& node : body.nodes()) copier.copy(node);
  copier.copy_sinks();
  return std::make_shared<const Graph>(std::move(result));
}

/// The node's inputs, less those that the bodies no longer take. The body's first input is the node's `first`.
ValueIds kept_inputs(const Node& node, size_t first, const std::vector<bool>& kept) {
  ValueIds inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (i < first || kept[i - first]) inputs.push_back(node.inputs[i]);
  }
  return inputs;
}

ValueIds simplify_branches(Patch& patch, const ops::If& op, const std::function<Graph(Graph)>& simplify_body) {
  std::vector<Fact> arguments;
  for (const ValueId input : std::span(patch.node().inputs).subspan(1)) arguments.push_back(patch.fact(input));
  std::vector<bool> read(arguments.size());
  std::vector<Graph> branches;
  for (const Graph* body : {op.then_body.get(), op.else_body.get()}) {
    auto simpler = unless_it_fails([&] { return simplify_body(specialized(*body, arguments)); });
    branches.push_back(simpler ? *std::move(simpler) : *body);
    mark_read_inputs(branches.back(), read);
  }
  return patch.emit_all(ops::If{with_inputs(branches[0], read), with_inputs(branches[1], read)},
                        kept_inputs(patch.node(), 1, read));
}

ValueIds simplify_loop(Patch& patch, const ops::Loop& op, const std::function<Graph(Graph)>& simplify_body) {
  const auto body = unless_it_fails([&] { return simplify_body(ops::steady_body(op, patch.inputs())); });
  if (!body) return {};
  std::vector<bool> read(body->inputs().size());
  std::fill_n(read.begin(), 2 + op.carried, true);  // The iteration, the condition and the carried values.
  mark_read_inputs(*body, read);
  return patch.emit_all(ops::Loop{with_inputs(*body, read), op.carried}, kept_inputs(patch.node(), 0, read));
}

bool only_squeezes(const Graph& body) {
  return std::ranges::all_of(body.nodes(), [&](const Node& node) {
    return (node.op.is<ops::Squeeze>() || node.op.is<ops::Unsqueeze>()) && node.inputs.size() == 2 &&
           body.constant(node.inputs[1]) != nullptr;
  });
}

/// The nodes that lead to an output of such a body, in order, and the input that they start from.
struct SqueezeChain {
  std::vector<const Node*> nodes;
  std::optional<size_t> input;
};

SqueezeChain chain_to(const Graph& body, size_t output) {
  SqueezeChain chain;
  ValueId value = body.outputs()[output].value;
  for (; body.producer(value) != nullptr; value = body.producer(value)->inputs[0])
    chain.nodes.push_back(body.producer(value));
  std::ranges::reverse(chain.nodes);
  const auto port = std::ranges::find(body.inputs(), value, &Port::value);
  if (port != body.inputs().end()) chain.input = port - body.inputs().begin();
  return chain;
}

/// Each node gets all its axes if `is_taken`, and none otherwise.
ValueId emit_chain(Patch& patch, const Graph& body, const SqueezeChain& chain, ValueId is_taken, ValueId x) {
  for (const Node* node : chain.nodes) {
    const ValueId axes = ops::integers(patch, body.facts(node->inputs).integers(1).value());
    const ValueId end = ops::where(patch, is_taken, ops::shape_of(patch, axes), ops::integers(patch, {0}));
    patch.absorb(*node);
    x = patch.emit(node->op, {x, patch.emit(ops::Slice{}, {axes, ops::integers(patch, {0}), end})});
  }
  return x;
}

}  // namespace

ValueIds squeeze_without_branches(Patch& patch) {
  const auto branch = current<ops::If>(patch);
  if (!branch) return {};
  const Graph& then_body = *branch.op->then_body;
  const Graph& else_body = *branch.op->else_body;
  if (!only_squeezes(then_body) || !only_squeezes(else_body)) return {};
  const ValueIds& outputs = patch.node().outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto input = chain_to(then_body, i).input;
    // Computed axes would lose a rank that is known.
    if (!input || input != chain_to(else_body, i).input || patch.shape(outputs[i]).is_ranked()) return {};
  }
  const ValueId is_then = ops::reshape(patch, patch.input(0), Ints{1});
  const ValueId is_else = ops::unary(patch, ops::Unary::Function::logical_not, is_then);
  ValueIds results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const SqueezeChain chain = chain_to(then_body, i);
    const ValueId x = emit_chain(patch, then_body, chain, is_then, patch.input(1 + chain.input.value()));
    results.push_back(emit_chain(patch, else_body, chain_to(else_body, i), is_else, x));
  }
  return results;
}

ValueIds inline_known_branch(Patch& patch) {
  const auto branch = current<ops::If>(patch);
  const auto condition = branch ? patch.inputs().integers(0) : std::nullopt;
  if (!condition) return {};
  const Graph& body = condition->at(0) != 0 ? *branch.op->then_body : *branch.op->else_body;
  return inline_graph(body, patch.graph(), std::span(patch.node().inputs).subspan(1));
}

ValueIds simplify_bodies(Patch& patch, const std::function<Graph(Graph)>& simplify_body) {
  if (const auto branch = current<ops::If>(patch)) return simplify_branches(patch, *branch.op, simplify_body);
  if (const auto loop = current<ops::Loop>(patch)) return simplify_loop(patch, *loop.op, simplify_body);
  return {};
}

}  // namespace brink::simplification
