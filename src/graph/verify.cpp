#include "graph/verify.h"

#include <algorithm>

#include "base/errors.h"

namespace brink {
namespace {

std::string text_of(const Signature::Ports& ports) {
  std::vector<std::string> items;
  for (const auto& [name, type] : ports) items.push_back(format("'{}' {}", name, type));
  return format("{}", items);
}

void verify_ports(std::string_view what, const Signature::Ports& actual, const Signature::Ports& expected) {
  const auto agree = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.element == b.second.element && compatible(a.second.shape, b.second.shape);
  };
  if (!std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), agree)) {
    throw InternalError("a pass changed the model's {} from {} to {}", what, text_of(expected), text_of(actual));
  }
}

}  // namespace

Signature signature_of(const Graph& graph) {
  Signature signature;
  for (const Port& port : graph.inputs()) signature.inputs.emplace_back(port.name, graph.fact(port.value).type);
  for (const Port& port : graph.outputs()) signature.outputs.emplace_back(port.name, graph.fact(port.value).type);
  for (const State& state : graph.states()) signature.states.emplace_back(state.name, graph.fact(state.write).type);
  return signature;
}

void verify(const Graph& graph, const Signature& expected) {
  const Signature actual = signature_of(graph);
  verify_ports("inputs", actual.inputs, expected.inputs);
  verify_ports("outputs", actual.outputs, expected.outputs);
  verify_ports("states", actual.states, expected.states);
}

}  // namespace brink
