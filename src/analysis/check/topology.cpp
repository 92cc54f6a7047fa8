#include "analysis/check/topology.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/half.h"
#include "base/hash.h"
#include "formats/common/encoding/transposed_name.h"
#include "graph/operators/control_flow.h"
#include "ops/elementwise/unary.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/shape_of.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"
#include "ops/vision/detection_output.h"

namespace brink::checking {
namespace {

bool is_a_product(const Op& wrapped) {
  const Op& op = ops::unwrapped(wrapped);
  return op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || op.is<ops::MatMul>() || op.is<ops::Recurrent>();
}

bool rounds_to_levels(const Op& op) {
  using enum ops::Unary::Function;
  const auto* unary = op.as<ops::Unary>();
  if (unary == nullptr) return op.is<ops::QuantizeLinear>();
  return unary->function == round || unary->function == floor || unary->function == ceil;
}

bool is_a_decision(const Graph& graph, const Node& node, ValueId output) {
  if (node.op.is<ops::TopK>() || node.op.is<ops::DetectionOutput>()) return true;
  const ElementType type = graph.element(output);
  return (type == ElementType::i32 || type == ElementType::i64) && !node.op.is<ops::ShapeOf>() &&
         !node.inputs.empty() && node.inputs[0] && size_of(graph.element(node.inputs[0])) <= size_of(type) &&
         graph.element(node.inputs[0]) != ElementType::i32 && graph.element(node.inputs[0]) != ElementType::i64;
}

/// Nothing for a tensor that does not tell: a short one, or one of round numbers such as 0, 1 and 0.5.
std::optional<bool> was_rounded_to_half(const Tensor& weights) {
  constexpr int64_t kLeastElements = 17;  // Shorter ones are parameters, which compression leaves alone.
  constexpr std::uint32_t kLateMantissaBits = (1U << 17) - 1;
  if (weights.size() < kLeastElements || !is_float(weights.type())) return std::nullopt;
  if (weights.type() != ElementType::f32) return weights.type() == ElementType::f16;
  std::optional<bool> verdict;
  for (const float weight : weights.values<float>()) {
    if (f16_to_float(to_f16(weight)) != weight) return false;
    if ((std::bit_cast<std::uint32_t>(weight) & kLateMantissaBits) != 0) verdict = true;
  }
  return verdict;
}

}  // namespace

class Topology::Reader {
 public:
  explicit Reader(Topology& topology) : t_(&topology) {}

  void read(const Graph& graph) {
    Scope scope{&graph, true};
    for (const Port& port : graph.inputs()) t_->inputs.emplace_back(port.name, entry_of(scope, port.value));
    add_nodes(scope);
    for (const Port& port : graph.outputs()) t_->outputs.emplace_back(port.name, entry_of(scope, port.value));
    for (const State& state : graph.states()) t_->states.emplace_back(state.name, entry_of(scope, state.write));
    t_->has_nodes = true;
    t_->has_half_weights = half_weights_ > 0 && half_weights_ >= full_weights_;
    index_names();
    form_units();
  }

 private:
  struct Scope {
    const Graph* graph;
    bool is_outermost;
    std::map<ValueId, size_t> entries = {};
  };

  size_t add_entry(Scope& scope, ValueId value, Entry entry) {
    if (scope.is_outermost) entry.value = value;
    if (scope.graph->shape(value).is_static()) entry.shape = scope.graph->shape(value).sizes();
    for (const SourceName& source : scope.graph->value(value).names) {
      if (source.permutation.empty() && !entry.is_constant) entry.names.push_back(source.name);
    }
    t_->entries.push_back(std::move(entry));
    uses_.push_back(0);
    return scope.entries[value] = t_->entries.size() - 1;
  }

  /// Counts as a use.
  size_t entry_of(Scope& scope, ValueId value) {
    if (!scope.entries.contains(value)) {
      Entry leaf;
      if (const Tensor* constant = scope.graph->constant(value)) {
        leaf.is_constant = true;
        leaf.fingerprint = hash_bytes({reinterpret_cast<const char*>(constant->data()), constant->size_bytes()}).low;
        const size_t bytes =
            is_float(constant->type()) || constant->type() == ElementType::boolean ? 0 : size_of(constant->type());
        leaf.weights = bytes == 1 ? Precision::int8 : bytes == 2 ? Precision::int16 : Precision::full;
        if (const auto is_half = was_rounded_to_half(*constant)) ++(*is_half ? half_weights_ : full_weights_);
      }
      add_entry(scope, value, std::move(leaf));
    }
    ++uses_[scope.entries[value]];
    return scope.entries[value];
  }

  void add_nodes(Scope& scope) {
    for (const Node& node : scope.graph->nodes()) {
      Entry entry{.origin = node.origins.empty() ? Origin{"", std::string(node.op.name())} : node.origins.front(),
                  .is_constant = !node.inputs.empty(),
                  .is_product = is_a_product(node.op),
                  .rounds = rounds_to_levels(node.op),
                  .may_take_bytes = node.op.is<ops::MatMul>() && node.op.as<ops::MatMul>()->rounding_block > 0};
      for (const ValueId input : node.inputs) {
        if (input) entry.inputs.push_back(entry_of(scope, input));
      }
      for (const Graph* body : ops::bodies_of(node.op)) add_body(scope, node, *body, entry.inputs);
      for (const size_t input : entry.inputs) {
        entry.is_constant = entry.is_constant && t_->entries[input].is_constant;
        entry.is_decided = entry.is_decided || t_->entries[input].is_decided;
        entry.weights = std::max(entry.weights, t_->entries[input].weights);
        if (t_->entries[input].is_constant) entry.fingerprint += t_->entries[input].fingerprint;
      }
      if (!entry.is_constant) entry.weights = Precision::full;
      if (node.op.is<ops::ShapeOf>()) entry.inputs.clear();  // No error passes through it.
      for (const ValueId output : node.outputs) add_result(scope, node, output, entry);
    }
  }

  void add_result(Scope& scope, const Node& node, ValueId output, Entry entry) {
    entry.is_constant = entry.is_constant || scope.graph->constant(output) != nullptr;
    entry.is_decided = !entry.is_constant && (entry.is_decided || is_a_decision(*scope.graph, node, output));
    const bool varies = !entry.is_constant;
    const size_t index = add_entry(scope, output, std::move(entry));
    if (varies && node.op.is<ops::QuantizeLinear>()) dequantized_[index];
    if (!varies || !node.op.is<ops::DequantizeLinear>()) return;
    if (const auto found = dequantized_.find(t_->entries[index].inputs[0]); found != dequantized_.end()) {
      found->second.push_back(index);
    }
  }

  /// The inputs of a body and of its node line up from the end. The body's outputs are added to `results`.
  void add_body(Scope& outer, const Node& node, const Graph& body, std::vector<size_t>& results) {
    Scope scope{&body, false};
    auto argument = node.inputs.rbegin();
    for (auto port = body.inputs().rbegin(); port != body.inputs().rend() && argument != node.inputs.rend();
         ++port, ++argument) {
      const auto* loop = node.op.as<ops::Loop>();
      const bool changes = loop != nullptr && static_cast<size_t>(body.inputs().rend() - port) <= 2 + loop->carried;
      Entry passed;
      if (*argument) passed.inputs.push_back(entry_of(outer, *argument));
      if (*argument && !changes) {
        scope.entries[port->value] = passed.inputs[0];
      } else {
        t_->entries[add_entry(scope, port->value, std::move(passed))].names.clear();
      }
    }
    add_nodes(scope);
    for (const Port& port : body.outputs()) results.push_back(entry_of(scope, port.value));
  }

  /// Bodies may use a name again. It then stays only with a value of the outermost graph that no body shares it with.
  void index_names() {
    std::map<std::string, int> holders;
    for (const Entry& entry : t_->entries) {
      for (const std::string& name : entry.names) ++holders[name];
    }
    for (size_t index = 0; index < t_->entries.size(); ++index) {
      Entry& entry = t_->entries[index];
      std::erase_if(entry.names, [&](const std::string& name) { return holders[name] > 1; });
      for (const std::string& name : entry.names) t_->by_name_.emplace(name, index);
      for (const std::string& name : entry.names) {
        const auto source = formats::parse_transposed_name(name);
        if (source && !holders.contains(source->name)) t_->by_name_.emplace(source->name, index);
      }
      if (!entry.names.empty() && !entry.origin.name.empty()) t_->by_node_[entry.origin.name].push_back(index);
    }
  }

  /// A quantiser may drop a ReLU and leave its name on what is quantised next, unclipped. So the integers stand for
  /// that name too.
  void form_units() {
    std::vector<bool> joins(t_->entries.size());
    for (const auto& [integers, reals] : dequantized_) {
      for (const size_t real : reals) joins[real] = true;
    }
    std::set<size_t> absorbed;
    for (const auto& [integers, reals] : dequantized_) {
      const size_t source = t_->entries[integers].inputs[0];
      if (uses_[source] > 1 || joins[source] || t_->entries[source].origin.op.empty()) continue;
      joins[source] = true;
      absorbed.insert(integers);
    }
    for (size_t index = 0; index < t_->entries.size(); ++index) {
      const auto group = dequantized_.find(index);
      if (group == dequantized_.end()) {
        if (!joins[index] && !t_->entries[index].names.empty()) t_->add_unit({index}, index);
        continue;
      }
      const size_t source = t_->entries[index].inputs[0];
      std::vector<size_t> members{index};
      members.insert(members.end(), group->second.begin(), group->second.end());
      if (absorbed.contains(index)) members.insert(members.begin(), source);
      std::vector<std::string>& claims = t_->units[t_->add_unit(members, index)].claims;
      const std::vector<std::string>& names = t_->entries[source].names;
      if (!absorbed.contains(index)) claims.insert(claims.end(), names.begin(), names.end());
    }
  }

  Topology* t_;
  /// By entry.
  std::vector<int> uses_;
  /// The results of QuantizeLinear nodes, each with those of the DequantizeLinear nodes that read it.
  std::map<size_t, std::vector<size_t>> dequantized_;
  int half_weights_ = 0;
  int full_weights_ = 0;
};

Topology::Topology(const Graph& graph, const NameMapping& mapping, bool by_nodes) {
  Reader(*this).read(graph);
  for (const auto& [node, results] : by_node_) {
    for (size_t port = 0; by_nodes && port < results.size(); ++port) {
      units[*entries[results[port]].unit].claims.push_back(port == 0 ? node : format("{}:{}", node, port));
    }
  }
  for (const auto& [own, shared] : mapping) {
    const std::optional<size_t> entry = find(own);
    if (!entry) continue;
    std::vector<std::string>& claims = units[*entries[*entry].unit].claims;
    claims.insert(claims.begin(), shared);
  }
}

Topology::Topology(const std::set<std::string>& tensors, const std::vector<std::string>& input_names,
                   const std::vector<std::string>& output_names, const std::vector<std::string>& state_names) {
  for (const std::string& name : tensors) {
    const size_t index = by_name_[name] = entries.size();
    entries.push_back({.names = {name}});
    add_unit({index}, index);
  }
  for (const std::string& name : input_names) inputs.emplace_back(name, by_name_.at(name));
  for (const std::string& name : output_names) outputs.emplace_back(name, by_name_.at(name));
  for (const std::string& name : state_names) {
    states.emplace_back(name, entries.size());
    entries.emplace_back();
  }
}

size_t Topology::add_unit(std::vector<size_t> members, size_t result) {
  Unit unit{std::move(members), result};
  for (auto member = unit.members.rbegin(); member != unit.members.rend(); ++member) {
    entries[*member].unit = units.size();
    unit.claims.insert(unit.claims.end(), entries[*member].names.rbegin(), entries[*member].names.rend());
  }
  for (const std::string& name : std::vector(unit.claims)) {
    if (const auto source = formats::parse_transposed_name(name)) unit.claims.push_back(source->name);
  }
  units.push_back(std::move(unit));
  return units.size() - 1;
}

std::optional<size_t> Topology::find(const std::string& name) const {
  if (const auto tensor = by_name_.find(name); tensor != by_name_.end()) return tensor->second;
  if (const auto node = by_node_.find(name); node != by_node_.end()) return node->second.front();
  const size_t separator = name.find_last_of(".:");
  const auto port = separator == std::string::npos ? std::nullopt : parse_integer(name.substr(separator + 1));
  if (!port || *port < 0) return std::nullopt;
  const std::string stem = name.substr(0, separator);
  if (const auto node = by_node_.find(stem); node != by_node_.end() && *port < std::ssize(node->second)) {
    return node->second[*port];
  }
  return *port == 0 && by_name_.contains(stem) ? std::optional(by_name_.at(stem)) : std::nullopt;
}

size_t Topology::unit_named(const std::string& name) const {
  if (const auto entry = find(name)) return *entries[*entry].unit;
  std::vector<std::string> names;
  for (const auto& [tensor, entry] : by_name_) names.push_back(tensor);
  for (const auto& [node, results] : by_node_) {
    if (!by_name_.contains(node)) names.push_back(node);
  }
  const std::vector<std::string> near = nearest_names(name, names);
  throw InvalidArgument("there is no layer '{}' that varies with the inputs\n  hint: {}", name,
                        near.empty() ? "name a tensor or a node" : "did you mean " + quoted_list(near) + "?");
}

Topology::Segment Topology::segment(size_t entry, std::optional<size_t> own, const std::set<size_t>& measured) const {
  Segment segment;
  std::set<size_t> parents;
  std::set<size_t> inside;
  for (std::vector<size_t> pending{entry}; !pending.empty();) {
    const size_t index = pending.back();
    pending.pop_back();
    const Entry& next = entries[index];
    if (next.is_constant) {
      segment.weights = std::max(segment.weights, next.weights);
      segment.fingerprint += next.fingerprint;
    } else if (next.unit && next.unit != own && measured.contains(*next.unit)) {
      parents.insert(*next.unit);
    } else if (inside.insert(index).second) {
      pending.insert(pending.end(), next.inputs.begin(), next.inputs.end());
    }
  }
  segment.parents.assign(parents.begin(), parents.end());
  for (const size_t index : inside) {
    const Entry& part = entries[index];
    if (part.origin.op.empty()) continue;
    if (part.unit && part.unit != own && units[*part.unit].result == index) segment.hidden.push_back(*part.unit);
    if (segment.covers.empty() || segment.covers.back() != part.origin) segment.covers.push_back(part.origin);
    segment.products += static_cast<size_t>(part.is_product);
    segment.rounds = segment.rounds || part.rounds;
    segment.may_take_bytes = segment.may_take_bytes || part.may_take_bytes;
  }
  return segment;
}

}  // namespace brink::checking
