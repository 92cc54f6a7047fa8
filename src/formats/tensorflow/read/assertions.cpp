#include "formats/tensorflow/read/assertions.h"

#include <algorithm>

#include "base/limits.h"
#include "formats/tensorflow/read/flatten.h"
#include "graph/liveness.h"
#include "graph/operators/build.h"
#include "ops/elementwise/assertion.h"
#include "ops/elementwise/cast.h"

namespace brink::formats::tensorflow {
namespace {

bool is_a_check(std::string_view op) {
  return op == "Assert" || op == "EnsureShape" || op.starts_with("CheckNumerics");
}

/// x, if the condition is what the reader makes of All(x). Unlike that, x can be checked a part at a time.
ValueId without_reduction(const Graph& graph, ValueId condition) {
  const Op negation = ops::Unary{ops::Unary::Function::logical_not};
  const Op steps[] = {negation, ops::Cast{ElementType::boolean}, ops::Reduce{ops::Reduce::Function::sum, false},
                      ops::Cast{ElementType::i32}, negation};
  ValueId x = condition;
  for (const Op& step : steps) {
    const Node* node = graph.producer(x);
    if (node == nullptr || node->op != step) return condition;
    x = node->inputs[0];
  }
  return x;
}

/// By value index: whether it is computed from an input of the graph that none of the results needs.
std::vector<bool> needs_spare_inputs(const Graph& graph, const ValueIds& results) {
  const std::vector<bool> is_needed = live_values(graph, results);
  std::vector<bool> is_spare(graph.value_count());
  for (const Port& port : graph.inputs()) is_spare[port.value.index] = !is_needed[port.value.index];
  for (const Node& node : graph.nodes()) {
    const bool reads_spare = std::ranges::any_of(node.inputs, [&](ValueId id) { return id && is_spare[id.index]; });
    for (const ValueId output : node.outputs) is_spare[output.index] = reads_spare;
  }
  return is_spare;
}

ValueId with_verdict(Builder& b, ValueId flag, ValueId verdict) {
  const Tensor* known = b.constant_value(verdict);
  if (known != nullptr && ops::Assertion::holds(*known)) return flag;
  return ops::binary(b, ops::Binary::Function::logical_and, flag, verdict);
}

std::vector<Place> cuts_among(const std::vector<std::string>& inputs, const SourceIndex& index) {
  std::vector<Place> cuts;
  for (const std::string& name : inputs) {
    Place place = index.input_place(name);
    if (place.reading || !index.is(place.tensor, Definition::Kind::input)) cuts.push_back(std::move(place));
  }
  return cuts;
}

}  // namespace

AssertionFinder::AssertionFinder(const Library& library)
    : library_(library), asserting_functions_(functions_that_run(library, is_a_check)) {}

bool AssertionFinder::asserts(const NodeDef& node) const {
  if (node.is_inlined) return false;
  if (node.loop_body != nullptr) return asserting_loops_.contains(node.loop_body);
  const auto is_asserting = [&](const std::string& name) { return asserting_functions_.contains(name); };
  return is_a_check(node.op) || std::ranges::any_of(functions_called_by(node), is_asserting);
}

void AssertionFinder::add_loops(const std::vector<NodeDef>& nodes) {
  // A loop's nodes come from the graph, where an inner loop is one of them. Each round finds the next level out.
  const auto holds_one = [&](const FunctionDef* function) {
    return std::ranges::any_of(function->nodes, [&](const NodeDef& node) { return asserts(node); });
  };
  bool has_grown = true;
  for (size_t depth = 0; has_grown && depth <= limits::kSubgraphDepth; ++depth) {
    has_grown = false;
    for (const NodeDef& node : nodes) {
      if (node.loop_body == nullptr || asserts(node)) continue;
      if (!holds_one(node.loop_body) && !holds_one(node.loop_condition)) continue;
      asserting_loops_.insert(node.loop_body);
      has_grown = true;
    }
  }
}

std::unordered_set<std::string_view> AssertionFinder::followers(const std::vector<NodeDef>& nodes) const {
  std::vector<std::string_view> asserting;
  for (const NodeDef& node : nodes) {
    if (asserts(node)) asserting.push_back(node.name);
  }
  if (asserting.empty()) return {};
  Successors successors;
  for (const NodeDef& node : nodes) {
    if (node.op.starts_with("Placeholder") && node.inputs.empty()) continue;
    for (const Edge& input : node.inputs) successors.emplace(input.node, node.name);
    for (const std::string& control : node.controls) successors.emplace(control, node.name);
  }
  return reached_from(std::move(asserting), successors);
}

const FunctionDef* AssertionFinder::guarded_function(const NodeDef& node) const {
  const std::string_view last_part = std::string_view(node.name).substr(node.name.rfind('/') + 1);
  if (node.op != "If" || !last_part.starts_with("AssertGuard")) return nullptr;
  const std::vector<std::string> names = node.attribute("else_branch").functions();
  return names.size() == 1 && asserting_functions_.contains(names[0]) ? &library_.at(names[0]) : nullptr;
}

std::string AssertionFinder::message_of(const NodeDef& node,
                                        const std::function<const NodeDef*(const std::string&)>& find) const {
  std::vector<const NodeDef*> data;
  for (const Edge& input : node.inputs) data.push_back(find(input.node));
  if (const FunctionDef* function = guarded_function(node)) {
    for (const NodeDef& inner : function->nodes) data.push_back(&inner);
  }
  for (const NodeDef* item : data) {
    if (item == nullptr || item->op != "Const") continue;
    const std::vector<std::string> texts = item->attribute("value").tensor_texts();
    if (!texts.empty() && !texts.back().empty()) return texts.back();
  }
  return "";
}

ReadOptions Assertions::guard_outputs(SourceGraph& source, ReadOptions options) {
  for (const InputChoice& input : options.inputs) {
    if (!input.name.empty()) chosen_inputs_.push_back(input.name);
  }
  if (!options.outputs.empty()) {
    const SourceIndex index(source);
    decltype(source.outputs) chosen;
    for (std::string& name : options.outputs) {
      const std::string tensor = index.output_tensor(name);
      if (name.find(':') != std::string::npos) name = tensor;
      chosen.emplace_back(name, tensor);
    }
    source.outputs = std::move(chosen);
  }
  add_last_node(source, {});
  source.outputs.front().second = kLastNode;
  return options;
}

void Assertions::add_verdict(SourceGraph& source, const std::vector<std::string>& effects) {
  gives_verdict_ = true;
  add_last_node(source, effects);
  source.outputs.emplace_back(kLastNode, kLastNode);
}

void Assertions::add_last_node(SourceGraph& source, std::vector<std::string> inputs) {
  for (const auto& [name, tensor] : source.outputs) inputs.push_back(tensor);
  last_node_ = source.nodes.size();
  source.nodes.push_back({{std::string(kLastNode), "NoOp"}, std::move(inputs), {std::string(kLastNode)}});
}

void Assertions::require(size_t node, ValueId condition, std::string failure) {
  claims_[node] = {condition, std::move(failure)};
}

std::vector<bool> Assertions::awaited_nodes(const SourceGraph& source, const SourceIndex& index,
                                            const std::vector<Place>& cuts) const {
  std::vector<bool> is_awaited(source.nodes.size());
  for (std::vector<size_t> pending{last_node_.value_or(0)}; !pending.empty();) {
    const size_t node = pending.back();
    pending.pop_back();
    const std::vector<std::string>& inputs = source.nodes[node].inputs;
    for (size_t port = 0; port < inputs.size(); ++port) {
      const auto is_here = [&](const Place& cut) {
        return cut.tensor == inputs[port] && (!cut.reading || cut.reading == std::pair(node, port));
      };
      if (!index.is(inputs[port], Definition::Kind::node) || std::ranges::any_of(cuts, is_here)) continue;
      const size_t earlier = index.find(inputs[port])->index;
      if (!is_awaited[earlier]) pending.push_back(earlier);
      is_awaited[earlier] = true;
    }
  }
  return is_awaited;
}

ValueId Assertions::translate_last_node(const SourceGraph& source, Branches& branches, Builder& b,
                                        const ValueIds& inputs) const {
  ValueId result = gives_verdict_ ? ops::scalar(b, ElementType::boolean, 1) : inputs.front();
  if (!result) return result;
  const SourceIndex index(source);
  const std::vector<Place> cuts = cuts_among(chosen_inputs_, index);
  const std::vector<bool> is_awaited = awaited_nodes(source, index, cuts);
  // An assertion about what a cut has removed must not bring that back.
  const std::vector<bool> is_cut_off = cuts.empty() ? std::vector<bool>() : needs_spare_inputs(b.graph(), inputs);

  for (const auto& [node, claim] : claims_) {
    const Tensor* known = b.constant_value(claim.condition);
    if (!is_awaited[node] || (known != nullptr && ops::Assertion::holds(*known))) continue;
    const std::string& tensor = source.nodes[node].outputs.front();
    ValueIds reads = branches.predicates_of(tensor);
    reads.push_back(claim.condition);
    if (!cuts.empty() && std::ranges::any_of(reads, [&](ValueId id) { return is_cut_off[id.index]; })) continue;

    b.set_origins({index.origin(node)});
    const ops::Assertion assertion{claim.failure};
    const ValueId condition = branches.hoisted(tensor, b, claim.condition, assertion);
    result = b.emit(assertion, {result, without_reduction(b.graph(), condition)});
  }
  return result;
}

Callee carrying_verdict(Callee body) {
  return [body = std::move(body)](Builder& b, const ValueIds& values) {
    ValueIds results = body(b, {values.begin(), values.end() - 1});
    results.back() = with_verdict(b, values.back(), results.back());
    return results;
  };
}

Callee heeding_verdict(Callee condition) {
  return [condition = std::move(condition)](Builder& b, const ValueIds& values) {
    ValueIds results = condition(b, {values.begin(), values.end() - 1});
    results.front() = with_verdict(b, ops::cast(b, results.front(), ElementType::boolean), results.back());
    results.pop_back();
    return results;
  };
}

ValueId has_shape(Builder& b, ValueId x, const Shape& shape) {
  using namespace ops;
  if (!shape.is_ranked()) return scalar(b, ElementType::boolean, 1);
  // Each size lies between two bounds. After the last comes a -1, so that the rank is compared too.
  Ints least;
  Ints most;
  for (const Dim& size : shape.dims()) {
    least.push_back(size.known().value_or(0));
    most.push_back(size.known().value_or(INT32_MAX));
  }
  if (b.shape(x).is_ranked()) {
    const auto is_sure = [](const Dim& wanted, const Dim& size) { return !wanted.is_known() || wanted == size; };
    if (std::ranges::equal(shape.dims(), b.shape(x).dims(), is_sure)) return scalar(b, ElementType::boolean, 1);
  }
  least.push_back(-1);
  most.push_back(-1);
  const ValueId sizes =
      slice(b, concat(b, {shape_of(b, x), integers(b, Ints(least.size(), -1))}, 0), 0, 0, std::ssize(least));
  const ValueId is_enough = binary(b, Binary::Function::greater_or_equal, sizes, integers(b, least));
  return binary(b, Binary::Function::logical_and, is_enough,
                binary(b, Binary::Function::less_or_equal, sizes, integers(b, most)));
}

}  // namespace brink::formats::tensorflow
