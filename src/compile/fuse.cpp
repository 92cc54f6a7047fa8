#include "compile/fuse.h"

#include <algorithm>

#include "base/numbers.h"
#include "ops/elementwise/binary.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/dynamic.h"
#include "ops/reduction/reduce.h"
#include "transform/simplify/bias.h"

// Groups nodes into steps, along values that have one reader. What follows each product is found first,
// and then what follows other nodes. With open sizes it fuses what will most likely fit, and leaves a guard.
namespace brink {
namespace {

using Arithmetic = ops::Binary::Function;

bool is_product(const Op& op) {
  return op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || op.is<ops::MatMul>() || op.is<ops::DynamicProduct>();
}

/// Whether two shapes are equal, or will be unless an open size is 1 in one of them alone.
bool are_alike(const Shape& a, const Shape& b) {
  const auto alike = [](const Dim& x, const Dim& y) {
    return x.is_known() == y.is_known() ? x.known() == y.known() : x != 1 && y != 1;
  };
  return a.is_ranked() && b.is_ranked() && std::ranges::equal(a.dims(), b.dims(), alike);
}

class Fuser {
 public:
  Fuser(const Graph& graph, const SizeFlow& flow, const Fusion& fusion)
      : graph_(&graph),
        fusion_(&fusion),
        uses_(count_uses(graph)),
        readers_(graph.value_count()),
        is_averaged_(graph.value_count()),
        is_taken_(graph.nodes().size()),
        steps_(graph.nodes().size()) {
    for (size_t index = 0; index < steps_.size(); ++index) {
      const Node& node = graph.nodes()[index];
      is_taken_[index] = node.outputs.empty() || has_known_results(graph, node) || flow.is_size_arithmetic(index);
      if (flow.is_size_arithmetic(index)) steps_[index] = {.nodes = {node}, .is_size_arithmetic = true};
      if (is_picture_mean(node)) is_averaged_[node.inputs[0].index] = true;
      for (const ValueId input : node.inputs) {
        if (input) readers_[input.index] = index;
      }
    }
  }

  std::vector<Step> run() {
    for (const bool products : {true, false}) {
      // In a chain such as x * a + b, the first node takes the sum, before the sum takes an activation for itself.
      for (size_t index = 0; !products && index < steps_.size(); ++index) {
        if (!is_taken_[index] && addends_of(node(index)) > 0) take_epilogue(index);
      }
      // Of two convolutions that are added, the later takes the sum: its result is the one that is still in registers.
      for (size_t index = steps_.size(); index-- > 0;) {
        if (!is_taken_[index] && is_product(node(index).op) == products) take_epilogue(index);
      }
    }
    for (size_t index = 0; index < steps_.size(); ++index) {
      if (!is_taken_[index]) steps_[index].nodes = {node(index)};
    }
    std::erase_if(steps_, [](const Step& step) { return step.nodes.empty(); });
    return std::move(steps_);
  }

 private:
  const Node& node(size_t index) const { return graph_->nodes()[index]; }
  const Shape& shape(ValueId value) const { return graph_->shape(value); }
  size_t index_of(const Node& member) const { return graph_->value(member.outputs[0]).producer.value(); }

  std::optional<size_t> addends_of(const Node& main) const {
    return fusion_->addends != nullptr ? fusion_->addends(*graph_, main) : std::nullopt;
  }

  bool is_picture_mean(const Node& mean) const {
    const auto* reduce = mean.op.as<ops::Reduce>();
    return reduce != nullptr && reduce->function == ops::Reduce::Function::mean && shape(mean.inputs[0]).is_ranked() &&
           ops::Reduce::reduced_axes(graph_->facts(mean.inputs)) == AxisFlags{false, false, true, true};
  }

  /// The only reader of the step's result, if it is still free.
  const Node* next(const Step& step) const {
    const auto reader = uses_[step.result().index] == 1 ? readers_[step.result().index] : std::nullopt;
    return reader && !is_taken_[*reader] ? &node(*reader) : nullptr;
  }

  void extend(Step& step) const { step.nodes.push_back(*next(step)); }

  /// A step runs where its last node stood, since by then its addends are there.
  void commit(Step step) {
    for (const Node& member : step.nodes) is_taken_[index_of(member)] = true;
    const size_t place = index_of(step.nodes.back());
    steps_[place] = std::move(step);
  }

  /// The other operand of the next node, if that is this function and leaves the shape as it is.
  ValueId operand(const Step& step, Arithmetic function) const {
    const Node* reader = next(step);
    if (reader == nullptr || reader->op != ops::Binary{function}) return {};
    if (!are_alike(shape(reader->outputs[0]), shape(step.result()))) return {};
    return reader->inputs[reader->inputs[0] == step.result() ? 1 : 0];
  }

  bool is_bias(ValueId value, ValueId product) const {
    const Tensor* constant = value ? graph_->constant(value) : nullptr;
    return constant != nullptr && constant->rank() > 0 && constant->size() == constant->shape().back() &&
           shape(product).dims().back() == constant->size() && can_be_bias(to_reals(*constant));
  }

  void take_epilogue(size_t index) {
    const Node& main = node(index);
    const auto addends = addends_of(main);
    if (!addends) return;
    Step step{{main}};
    if (fusion_->has_bias && main.op.is<ops::MatMul>() && is_bias(operand(step, Arithmetic::add), step.result())) {
      step.bias = operand(step, Arithmetic::add);
      extend(step);
    }
    while (step.addends.size() < *addends) {
      const ValueId addend = operand(step, Arithmetic::add);
      if (!addend || !(fusion_->broadcasts_addends || are_alike(shape(addend), shape(step.result())))) break;
      step.addends.push_back(addend);
      extend(step);
    }
    const Node* reader = next(step);
    step.has_activation =
        reader != nullptr && reader->inputs[0] == step.result() && fusion_->applies(*graph_, main, *reader);
    if (step.has_activation) extend(step);
    if (fusion_->has_input_scale && main.op.is<ops::Conv>()) take_input_scale(step);
    step.is_averaged = is_averaged_[step.result().index];
    commit(std::move(step));
  }

  /// Squeeze-and-excite scales a picture's channels before a pointwise convolution, whose weights are far fewer.
  void take_input_scale(Step& step) const {
    const ValueId scaled = step.input(0);
    const Node* scaling = graph_->producer(scaled);
    if (scaling == nullptr || scaling->op != ops::Binary{Arithmetic::mul} || is_taken_[index_of(*scaling)]) return;
    const Shape& picture = shape(scaled);
    const Shape& weights = shape(step.input(1));
    if (uses_[scaled.index] != 1 || !picture.is_ranked() || picture.rank() != 4 || !weights.is_static()) return;
    const Dim& channels = picture[1];
    if (picture[0].known().value_or(1) != 1 || channels == 1 || weights != Shape{weights[0], channels, 1, 1} ||
        (picture[2] * picture[3]).known().value_or(INT64_MAX) < 2 * weights[0].value()) {
      return;
    }
    for (const size_t side : {0, 1}) {
      if (!are_alike(shape(scaling->inputs[side]), {picture[0], channels, 1, 1})) continue;
      if (!are_alike(shape(scaling->inputs[1 - side]), picture)) continue;
      step.input_scale = scaling->inputs[side];
      step.unscaled_input = scaling->inputs[1 - side];
      step.nodes.insert(step.nodes.begin(), *scaling);
      step.main = 1;
      return;
    }
  }

  const Graph* graph_;
  const Fusion* fusion_;
  // By value.
  std::vector<std::int32_t> uses_;
  std::vector<std::optional<size_t>> readers_;
  std::vector<bool> is_averaged_;
  // By node.
  std::vector<bool> is_taken_;
  std::vector<Step> steps_;
};

}  // namespace

std::vector<Step> fuse(const Graph& graph, const SizeFlow& flow, const Fusion& fusion) {
  return Fuser(graph, flow, fusion).run();
}

void add_fallback(Step& step, const Fusion& fusion) {
  const size_t inseparable = step.bias ? 2 : 1;
  if (step.nodes.size() == inseparable) return;
  const ValueId first = step.node().outputs[0];
  for (size_t i = step.main + 1; i < step.nodes.size(); ++i) {
    step.guards.emplace_back(first, step.nodes[i].outputs[0]);
  }
  for (const ValueId addend : fusion.broadcasts_addends ? ValueIds() : step.addends)
    step.guards.emplace_back(first, addend);

  if (step.input_scale) {
    step.guards.emplace_back(step.input(0), step.unscaled_input);
    Step rest{.nodes = {step.nodes.begin() + 1, step.nodes.end()},
              .addends = step.addends,
              .has_activation = step.has_activation,
              .is_averaged = step.is_averaged};
    add_fallback(rest, fusion);
    step.parts = {Step{{step.nodes.front()}}, std::move(rest)};
    return;
  }
  const auto rest = step.nodes.begin() + static_cast<std::ptrdiff_t>(inseparable);
  step.parts.push_back({.nodes = {step.nodes.begin(), rest}, .bias = step.bias});
  std::transform(rest, step.nodes.end(), std::back_inserter(step.parts), [](const Node& node) { return Step{{node}}; });
}

}  // namespace brink
