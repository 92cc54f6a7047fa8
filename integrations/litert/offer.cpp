#include "offer.h"

#include <algorithm>

#include "base/errors.h"
#include "layout.h"

namespace brink::litert {

Offer::Offer(abi::Context& context, const delegation::TfliteFile& file, size_t subgraph)
    : context_(context), file_(file), subgraph_(subgraph) {
  for (const int index : execution_plan(context)) planned_.insert(index);
  const std::vector<delegation::OperatorDef>& operators = file.subgraphs()[subgraph].operators;
  for (size_t index = 0; index < operators.size(); ++index) {
    if (std::ranges::binary_search(file.decoders(subgraph), index)) continue;
    operators_.push_back(index);
    nodes_.push_back(delegation::host_node_of(operators[index]));
    abi::Node* node = nullptr;
    abi::Registration* registration = nullptr;
    if (context.get_node(&context, static_cast<int>(index), &node, &registration) == abi::Status::ok) {
      nodes_.back().code = registration->builtin_code;
    }
  }
}

std::optional<std::string> Offer::plain_objection(size_t node) const {
  const delegation::OperatorDef& op = file_.subgraphs()[subgraph_].operators[operators_[node]];
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return op.builtin != nullptr && std::ranges::count(names, op.name) > 0;
  };
  constexpr const char* kKeepsState = "LiteRT keeps the model's state";
  if (!planned_.contains(static_cast<int>(operators_[node]))) return "another delegate has it";
  if (is_one_of({"VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE"})) return kKeepsState;
  if (is_one_of({"IF", "WHILE", "CALL", "STABLEHLO_COMPOSITE"})) {
    return "LiteRT runs branches, loops and calls, and offers their bodies apart";
  }
  if (is_one_of({"RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "MULTINOMIAL"})) {
    return "its random numbers follow LiteRT's seeds";
  }
  for (const auto* tensors : {&op.inputs, &op.outputs}) {
    for (const delegation::TensorDef* tensor : *tensors) {
      if (tensor == nullptr || !tensor->data.empty()) continue;
      if (tensor->is_variable) return kKeepsState;
      // The reader widens 2 and 4 bits to 8, which suits only constants.
      if (tensor->element() && tensor->packed_bits() == 0) continue;
      return format("'{}' is not of a type that brink has", tensor->name);
    }
  }
  return std::nullopt;
}

std::vector<NodeSet> Offer::pieces_without(const Refusals& refusals) const {
  std::vector<NodeSet> pieces;
  for (const std::vector<int>& partition : partitions_of(context_, taken(refusals))) {
    NodeSet& piece = pieces.emplace_back();
    for (const size_t index : partition) {
      const auto found = std::ranges::lower_bound(operators_, index);
      if (found != operators_.end() && *found == index) piece.push_back(found - operators_.begin());
    }
  }
  return pieces;
}

delegation::TflitePart Offer::part_of(const NodeSet& set) const {
  delegation::TflitePart part{subgraph_};
  for (const size_t node : set) part.operators.push_back(operators_[node]);
  return part;
}

std::vector<int64_t> Offer::taken(const Refusals& refusals) const {
  std::vector<int64_t> numbers;
  for (size_t node = 0; node < nodes_.size(); ++node) {
    if (!refusals.contains(node)) numbers.push_back(static_cast<int64_t>(operators_[node]));
  }
  // A node that stays may need unpacked weights too.
  if (!refusals.empty() || numbers.empty()) return numbers;
  for (const size_t index : file_.decoders(subgraph_)) {
    if (planned_.contains(static_cast<int>(index))) numbers.push_back(static_cast<int64_t>(index));
  }
  return numbers;
}

}  // namespace brink::litert
