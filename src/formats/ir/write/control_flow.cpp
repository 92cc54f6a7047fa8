#include "graph/operators/control_flow.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/ir/write/network_writer.h"

// A finished body has its Parameters first and its Results last, each in the order in which they were added.
namespace brink::formats::ir {
namespace {

Wire always(LayerList& w) { return w.constant(filled(ElementType::boolean, {}, 1)); }

Wires add_with_bodies(NodeWriter& n, std::string_view type, int opset, Wires inputs, std::vector<Subnetwork> bodies) {
  ElementTypes types;
  for (size_t i = 0; i < n.node.outputs.size(); ++i) types.push_back(n.output(i).element);
  const Wires outputs = n.w.add_all(type, opset, std::move(inputs), {}, types);
  n.w.layer({n.w.size() - 1}).bodies = std::move(bodies);
  return outputs;
}

Subnetwork branch(const NodeWriter& n, const Graph& graph) {
  NetworkWriter w = n.w.for_body(graph);
  for (const Port& input : graph.inputs()) w.add_parameter(input);
  w.add_nodes();
  Wires results;
  for (const Port& output : graph.outputs()) results.push_back(w[output.value]);
  for (size_t i = 0; i < results.size(); ++i) w.add_result(results[i], graph.outputs()[i].name);

  Subnetwork body{w.finish()};
  for (size_t i = 0; i < graph.inputs().size(); ++i) body.inputs.push_back({i + 1, i});
  for (size_t i = 0; i < results.size(); ++i) body.outputs.push_back({i, body.layers.size() - results.size() + i});
  return body;
}

Wires write_if(NodeWriter& n, const ops::If& op) {
  if (!n.w.has_opset(8)) {
    throw Unsupported("OpenVINO {} has no If. Where an input decides the branch, {} can freeze it",
                      n.w.target().release, Remedy::freeze);
  }
  Wires inputs{n.scalar(0)};
  for (size_t i = 1; i < n.in.size(); ++i) inputs.push_back(n[i]);
  return add_with_bodies(n, "If", 8, inputs, {branch(n, *op.then_body), branch(n, *op.else_body)});
}

/// To IR a negative count means no limit. A count too large for OpenVINO's 32 bits means the same.
Wire trip_count(NodeWriter& n) {
  constexpr int64_t kEndless = 1 << 30;
  LayerList& w = n.w;
  if (!n.has(0)) return w.integer(-1);
  if (const auto limit = n.in.integers(0))
    return w.integer(limit->at(0) >= kEndless ? -1 : std::max<int64_t>(limit->at(0), 0));
  const Wire count = w.convert(n.scalar(0), ElementType::i64);
  if (const auto size = n.in.dims(0); size && provably_at_most(0, size->at(0))) return count;
  const Wire is_finite = w.combine("Less", count, w.integer(kEndless), ElementType::boolean);
  return w.select(is_finite, w.combine("Maximum", count, w.integer(0)), w.integer(-1));
}

Subnetwork loop_body(const NodeWriter& n, const ops::Loop& op) {
  const Graph& graph = *op.body;
  const std::vector<Port>& inputs = graph.inputs();
  NetworkWriter w = n.w.for_body(graph);
  w.bind(inputs[0].value, w.parameter(inputs[0].name, ElementType::i64, {}));
  for (size_t i = 2; i < inputs.size(); ++i) w.add_parameter(inputs[i]);
  // The body runs only while its condition holds.
  w.bind(inputs[1].value, always(w));
  w.add_nodes();

  Wires results{n.has(1) ? w[graph.outputs()[0].value] : always(w)};
  for (size_t i = 1; i < graph.outputs().size(); ++i) {
    const Wire value = w[graph.outputs()[i].value];
    results.push_back(i <= op.carried ? value : w.add("Unsqueeze", 1, {value, w.integers({0})}));
  }
  for (size_t i = 0; i < results.size(); ++i) w.add_result(results[i], graph.outputs()[i].name);

  Subnetwork body{.layers = w.finish(), .iteration_parameter = 0};
  body.condition_result = body.layers.size() - results.size();
  for (size_t i = 2; i < inputs.size(); ++i) body.inputs.push_back({i, i - 1});
  for (size_t i = 0; i + 1 < results.size(); ++i) {
    const size_t result = *body.condition_result + 1 + i;
    body.outputs.push_back({i, result, i < op.carried ? std::nullopt : std::optional(PortLink::Parts())});
    if (i < op.carried) body.back_edges.push_back({result, i + 1});
  }
  return body;
}

Wires write_loop(NodeWriter& n, const ops::Loop& op) {
  Wires inputs{trip_count(n), n.has(1) ? n.scalar(1) : always(n.w)};
  for (size_t i = 2; i < n.in.size(); ++i) inputs.push_back(n[i]);
  return add_with_bodies(n, "Loop", 5, inputs, {loop_body(n, op)});
}

}  // namespace

Wires write_control_flow(NodeWriter& n) { return write_with(n, write_if, write_loop); }

}  // namespace brink::formats::ir
