#include "execute/binding/sizes.h"

#include <algorithm>
#include <cstring>

#include "base/errors.h"
#include "base/numbers.h"

namespace brink {
namespace {

bool has_sizes(const Shape& shape, std::span<const int64_t> sizes) {
  return shape.is_ranked() &&
         std::ranges::equal(shape.dims(), sizes, [](const Dim& dim, int64_t size) { return dim.known() == size; });
}

/// Gives the fact these elements, in the memory that it has if it can. Returns whether they are new.
bool set_elements(Fact& fact, std::span<const int64_t> shape, std::span<const std::byte> bytes) {
  Tensor& tensor = fact.constant;
  const bool has_room = tensor && std::ranges::equal(tensor.shape(), shape);
  if (has_room && std::equal(bytes.begin(), bytes.end(), tensor.data())) return false;
  // What an operator's definition gives may share memory with its inputs.
  if (!has_room || tensor.owner().use_count() != 1) {
    tensor = Tensor(fact.type.element, {shape.begin(), shape.end()});
    fact.type.shape = tensor.shape();
  }
  std::copy(bytes.begin(), bytes.end(), tensor.data());
  return true;
}

}  // namespace

Sizes::Sizes(const Block& block)
    : block_(&block), own_(block.values.size()), changed_values_(own_.size()), changed_steps_(block.steps.size()) {
  std::vector<bool> is_variable;
  for (const ValueInfo& value : block.values) {
    facts_.push_back(&value.fact);
    is_variable.push_back(!value.fact.type.shape.is_static() ||
                          (value.producer && block.steps[*value.producer].is_size_arithmetic));
  }
  for (size_t i = 0; i < block.inputs.size(); ++i) {
    if (block.is_size_input[i]) is_variable[block.inputs[i].index] = true;
  }
  variable_facts_.reserve(std::count(is_variable.begin(), is_variable.end(), true));
  for (size_t i = 0; i < own_.size(); ++i) {
    if (is_variable[i]) facts_[i] = own_[i] = &variable_facts_.emplace_back(Fact{{facts_[i]->type.element}});
  }
  for (std::uint32_t index = 0; index < block.steps.size(); ++index) {
    const auto varies = [&](ValueId id) { return id && is_variable[id.index]; };
    bool has_rule = false;
    for (const Node& node : block.steps[index].nodes) {
      std::ranges::copy_if(node.inputs, std::back_inserter(variable_inputs_), varies);
      has_rule = has_rule || std::ranges::any_of(node.inputs, varies) || std::ranges::any_of(node.outputs, varies);
    }
    if (has_rule) rules_.push_back({index, static_cast<std::uint32_t>(variable_inputs_.size())});
  }
}

bool Sizes::take_input(size_t index, const Tensor& input) {
  Fact* fact = own_[block_->inputs[index].index];
  if (fact == nullptr) return false;
  if (block_->is_size_input[index]) return set_elements(*fact, input.shape(), {input.data(), input.size_bytes()});
  if (has_sizes(fact->type.shape, input.shape())) return false;
  fact->type.shape = input.shape();
  return true;
}

bool Sizes::update(TensorRefs inputs) {
  const bool is_fresh = !std::exchange(is_known_, false);
  bool is_new = false;
  const auto begin_changes = [&] {
    if (std::exchange(is_new, true)) return;
    std::fill(changed_values_.begin(), changed_values_.end(), is_fresh);
    std::fill(changed_steps_.begin(), changed_steps_.end(), is_fresh);
  };
  if (is_fresh) begin_changes();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!take_input(i, *inputs[i])) continue;
    begin_changes();
    changed_values_[block_->inputs[i].index] = 1;
  }

  auto first = variable_inputs_.begin();
  for (const auto [index, inputs_end] : is_new ? std::span(rules_) : std::span<Rule>()) {
    const auto last = variable_inputs_.begin() + inputs_end;
    if (std::none_of(std::exchange(first, last), last, [&](ValueId id) { return has_changed(id); }) && !is_fresh)
      continue;
    changed_steps_[index] = 1;
    const Step& step = block_->steps[index];
    for (const Node& node : step.nodes) {
      try {
        step.is_size_arithmetic ? evaluate_sizes(node) : infer(node);
      } catch (const Error& error) {
        throw with_context(error, describe(node));
      }
    }
  }
  is_known_ = true;
  return is_new;
}

void Sizes::set_shape(ValueId id, Shape& shape) {
  if (!shape.is_static()) throw Unsupported("the shape of its result cannot be told before it runs");
  if (shape == fact(id).type.shape) return;
  if (own_[id.index] == nullptr) {
    throw InvalidModel("a tensor that should have the shape {} would be {}", fact(id).type.shape, shape);
  }
  own_[id.index]->type.shape = std::move(shape);
  changed_values_[id.index] = 1;
}

void Sizes::infer(const Node& node) {
  Shapes shapes = node.op.shapes(FactTable(*this).inputs(node));
  for (size_t i = 0; i < node.outputs.size(); ++i) set_shape(node.outputs[i], shapes.at(i));
}

/// A short list of integers needs no tensors to be computed.
bool Sizes::compute_list(const Node& node, const Inputs& inputs) {
  Fact& result = *own_[node.outputs[0].index];
  const ElementType type = result.type.element;
  if (node.outputs.size() != 1 || is_float(type)) return false;
  const Shapes shapes = node.op.shapes(inputs);
  if (!shapes[0].is_static()) return false;
  const Ints shape = shapes[0].sizes();
  const int64_t count = product(shape);
  const auto dims = count <= kMostSymbolicElements ? node.op.symbolic_value(inputs) : std::nullopt;
  const auto values = dims && std::ssize(*dims) == count ? known_values(*dims) : std::nullopt;
  if (!values) return false;
  std::array<int64_t, kMostSymbolicElements> elements;
  convert_elements(ElementType::i64, values->data(), type, elements.data(), count);
  if (set_elements(result, shape, std::as_bytes(std::span(elements)).first(count * size_of(type)))) {
    changed_values_[node.outputs[0].index] = 1;
  }
  return true;
}

void Sizes::evaluate_sizes(const Node& node) {
  const Inputs inputs = FactTable(*this).inputs(node);
  if (compute_list(node, inputs)) return;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) tensors.push_back(inputs.has(i) ? inputs[i] : Tensor());
  std::vector<Tensor> results = node.op.evaluate(tensors);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Fact& fact = *own_[node.outputs[i].index];
    if (fact.constant && identical(fact.constant, results[i])) continue;
    fact = Fact::of(std::move(results[i]));
    changed_values_[node.outputs[i].index] = 1;
  }
}

}  // namespace brink
