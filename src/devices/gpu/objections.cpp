#include "devices/gpu/objections.h"

#include "compile/graph_steps.h"
#include "devices/gpu/lower/recipe.h"
#include "graph/operators/custom.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/movement/concat.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::gpu {
namespace {

const Recipe* recipe_for(const Op& op) {
  static const Recipes all = [] {
    Recipes recipes;
    for (const auto family : {product_recipes, arithmetic_recipes, movement_recipes, resampling_recipes, line_recipes,
                              indexing_recipes, recurrent_recipes, custom_recipes}) {
      for (const Recipe& recipe : family()) recipes.push_back(recipe);
    }
    return recipes;
  }();
  const auto found = std::find_if(all.begin(), all.end(), [&](const Recipe& recipe) { return recipe.matches(op); });
  return found == all.end() ? nullptr : &*found;
}

template <class Test>
ValueId find_operand(const Node& node, const Test& test) {
  for (const ValueIds* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      if (value && test(value)) return value;
    }
  }
  return {};
}

bool holds_nothing(const Graph& graph, ValueId value) { return graph.shape(value).element_count() == 0; }

bool gives_nothing(const Graph& graph, const Node& node) {
  return std::all_of(node.outputs.begin(), node.outputs.end(), [&](ValueId y) { return holds_nothing(graph, y); });
}

/// Grows a group along values that have one reader.
class GroupFinder {
 public:
  explicit GroupFinder(const Graph& graph)
      : graph_(&graph), uses_(count_uses(graph)), readers_(graph.value_count()), is_done_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      for (const ValueId input : node.inputs) {
        if (input) readers_[input.index] = &node;
      }
    }
  }

  bool is_done(const Node& node) const { return node.outputs.empty() || is_done_[node.outputs[0].index]; }

  /// A group runs where its first node stands, so of two results that are added, the later takes the sum.
  Fused group_from(const Node& node, std::optional<size_t> room) {
    Fused group{{&node}};
    while (room && group.addends.size() < *room) {
      const ValueId addend = ready_addend(group);
      if (!addend) break;
      group.addends.push_back(addend);
      group.nodes.push_back(sole_reader(group));
    }
    const Node* reader = room ? sole_reader(group) : nullptr;
    const auto* unary = reader != nullptr ? reader->op.as<ops::Unary>() : nullptr;
    // The rare functions would make every kernel that they ended slow to build.
    if (unary != nullptr && Epilogue{.activation = *unary}.functions() < 2) {
      group.activation = *unary;
      group.nodes.push_back(reader);
    }
    for (const Node* member : group.nodes) {
      for (const ValueId output : member->outputs) is_done_[output.index] = true;
    }
    return group;
  }

 private:
  const Node* sole_reader(const Fused& group) const {
    return uses_[group.result().index] == 1 ? readers_[group.result().index] : nullptr;
  }

  ValueId ready_addend(const Fused& group) const {
    const Node* sum = sole_reader(group);
    if (sum == nullptr || sum->op != ops::Binary{ops::Binary::Function::add} ||
        graph_->shape(sum->outputs[0]) != graph_->shape(group.result())) {
      return {};
    }
    const ValueId other = sum->inputs[0] == group.result() ? sum->inputs[1] : sum->inputs[0];
    return graph_->producer(other) == nullptr || is_done_[other.index] ? other : ValueId{};
  }

  const Graph* graph_;
  // By value index.
  std::vector<std::int32_t> uses_;
  std::vector<const Node*> readers_;
  std::vector<bool> is_done_;
};

StepInfo describe_step(const Lowering& l, const Fused& group) {
  StepInfo step = step_of(l.graph(), group.nodes, "");
  const ValueId operand = group.input(group.node().op.is<ops::Where>() ? 1 : 0);
  const ValueId typical = operand ? operand : group.result();
  step.precision = group.node().op.is<ops::Custom>() ? l.graph().element(typical) : l.stored_type(typical);
  if (step.precision != l.graph().element(typical)) step.bytes /= 2;
  return step;
}

}  // namespace

Objection unless_constant_from(const Graph& graph, const Node& node, size_t first, std::string_view what) {
  for (size_t index = first; index < node.inputs.size(); ++index) {
    const ValueId input = node.inputs[index];
    if (input && graph.constant(input) == nullptr) return format("the GPU takes only constant {}", what);
  }
  return std::nullopt;
}

std::optional<std::string> kernel_objection(const Graph& graph, const Node& node) {
  // Such weights are dequantised as the model is compiled.
  if (node.op.is<ops::DequantizeLinear>() && graph.facts(node.inputs).all_constant()) return std::nullopt;
  const Recipe* recipe = recipe_for(node.op);
  if (recipe == nullptr) return "the GPU has no kernel for this operator";

  ValueId mistyped;
  if (recipe->types == Recipe::Types::reals && !is_real(graph.element(node.inputs[0]))) mistyped = node.inputs[0];
  if (recipe->types == Recipe::Types::numbers) {
    mistyped = find_operand(node, [&](ValueId value) {
      return graph.element(value) == ElementType::f64 || graph.element(value) == ElementType::u64;
    });
  }
  if (mistyped) return format("the GPU has no kernel for it on {}", graph.element(mistyped));
  if (find_operand(node, [&](ValueId value) { return product(graph.shape(value).sizes()) > INT32_MAX; })) {
    return "the GPU takes tensors of fewer than 2^31 elements";
  }
  if (!node.op.is<ops::Custom>()) {
    if (gives_nothing(graph, node)) return std::nullopt;
    if (holds_nothing(graph, node.inputs[0]) && !node.op.is<ops::Concat>()) return "the GPU takes no empty input here";
  }
  return recipe->objection != nullptr ? recipe->objection(graph, node) : std::nullopt;
}

bool needs_int64(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Custom>()) return false;
  if (is<ops::Gather>(node.op) || is<ops::GatherElements>(node.op) || is<ops::GatherND>(node.op) ||
      is<ops::ScatterElements>(node.op) || is<ops::ScatterND>(node.op)) {
    return true;
  }
  return static_cast<bool>(find_operand(node, [&](ValueId value) {
    return graph.constant(value) == nullptr && graph.element(value) != ElementType::f32;
  }));
}

std::unique_ptr<LoadedBlock> lower(const Graph& graph, Machine& machine) {
  Lowering l(graph, machine);
  GroupFinder finder(graph);
  for (const Node& node : graph.nodes()) {
    if (finder.is_done(node)) continue;
    try {
      if (const auto objection = kernel_objection(graph, node)) throw Unsupported("{}", *objection);
      const Recipe& recipe = *recipe_for(node.op);
      const bool is_idle = gives_nothing(graph, node);
      const Fused group =
          finder.group_from(node, recipe.room == nullptr || is_idle ? std::nullopt : recipe.room(graph, node));
      l.begin_step(describe_step(l, group));
      if (is_idle) {
        for (const ValueId output : node.outputs) l.output(output, row_major(graph.shape(output).rank()));
      } else {
        recipe.lower(l, group);
      }
      l.probe(*group.nodes.back());
    } catch (const Error& error) {
      throw with_context(error, describe(node));
    }
  }
  return l.finish();
}

}  // namespace brink::gpu
