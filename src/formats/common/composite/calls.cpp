#include "formats/common/composite/calls.h"

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "graph/copier.h"
#include "graph/operators/build.h"
#include "graph/operators/control_flow.h"

namespace brink::formats {
namespace {

/// Each round forgets something about a carried value's shape; loops in real models settle in two.
constexpr int kMostShapeRounds = 16;

ValueId as_condition(Builder& b, ValueId x) {
  x = ops::cast(b, x, ElementType::boolean);
  return b.shape(x) == Shape() ? x : ops::reshape(b, x, Ints{});
}

ValueId add_argument(Graph& body, TensorType type) {
  return body.add_input(format("argument{}", body.inputs().size()), std::move(type));
}

ops::Body finished(Graph& body, const ValueIds& results) {
  for (const ValueId result : results) body.add_output(format("result{}", body.outputs().size()), result);
  return std::make_shared<const Graph>(without_dead_code(std::move(body)));
}

ops::Body branch_body(const Builder& outer, const ValueIds& arguments, const Callee& callee) {
  Graph body;
  Builder b(body, outer.origins());
  ValueIds inner;
  for (const ValueId argument : arguments) {
    const Fact& fact = outer.fact(argument);
    inner.push_back(fact.constant ? b.constant(fact.constant) : add_argument(body, fact.type));
  }
  return finished(body, callee(b, inner));
}

/// Makes `shape` cover `next` too. `loosened` marks the axes that vary already. Returns whether it had to change.
bool loosen(Shape& shape, const Shape& next, std::vector<bool>& loosened) {
  if (!shape.is_ranked()) return false;
  if (!next.is_ranked() || next.rank() != shape.rank()) {
    shape = Shape::unranked();
    return true;
  }
  Dims dims = shape.dims();
  loosened.resize(dims.size());
  bool changed = false;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (loosened[axis] || dims[axis] == next[axis]) continue;
    dims[axis] = Dim::unknown();
    changed = loosened[axis] = true;
  }
  shape = std::move(dims);
  return changed;
}

ValueIds checked_call(const Callee& callee, Builder& b, const ValueIds& arguments, size_t results) {
  ValueIds values = callee(b, arguments);
  if (values.size() != results) {
    throw InvalidModel("a function of the loop gives {} results where {} are needed", values.size(), results);
  }
  return values;
}

/// The values that the body changes. The others, weights among them, can stay constants inside the loop.
std::vector<bool> changing_values(const Builder& outer, const ValueIds& values, const Callee& callee) {
  Graph body;
  Builder b(body, outer.origins());
  ValueIds arguments;
  for (const ValueId value : values) arguments.push_back(add_argument(body, outer.fact(value).type));
  const ValueIds results = checked_call(callee, b, arguments, values.size());
  std::vector<bool> changing;
  for (size_t i = 0; i < values.size(); ++i) changing.push_back(results[i] != arguments[i]);
  return changing;
}

}  // namespace

ValueIds emit_if(Builder& b, ValueId condition, const ValueIds& arguments, const Callee& then_branch,
                 const Callee& else_branch) {
  condition = as_condition(b, condition);
  if (const Tensor* known = b.constant_value(condition)) {
    return (real_at(*known, 0) != 0 ? then_branch : else_branch)(b, arguments);
  }
  ValueIds inputs{condition};
  for (const ValueId argument : arguments) {
    if (b.constant_value(argument) == nullptr) inputs.push_back(argument);
  }
  return b.emit_all(ops::If{branch_body(b, arguments, then_branch), branch_body(b, arguments, else_branch)}, inputs);
}

ValueIds emit_while(Builder& b, const ValueIds& values, const Callee& condition, const Callee& body) {
  const std::vector<bool> changing = changing_values(b, values, body);
  std::vector<size_t> carried;
  std::vector<TensorType> types;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!changing[i]) continue;
    carried.push_back(i);
    types.push_back(b.fact(values[i]).type);
  }
  std::vector<std::vector<bool>> loosened(carried.size());

  for (int round = 0; round < kMostShapeRounds; ++round) {
    Graph graph;
    Builder inner(graph, b.origins());
    add_argument(graph, {ElementType::i64, Shape()});
    add_argument(graph, {ElementType::boolean, Shape()});
    ValueIds inputs(2);
    ValueIds arguments(values.size());
    for (size_t k = 0; k < carried.size(); ++k) {
      arguments[carried[k]] = add_argument(graph, types[k]);
      inputs.push_back(values[carried[k]]);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (changing[i]) continue;
      const Fact& fact = b.fact(values[i]);
      arguments[i] = fact.constant ? inner.constant(fact.constant) : add_argument(graph, fact.type);
      if (!fact.constant) inputs.push_back(values[i]);
    }

    const ValueIds next = checked_call(body, inner, arguments, values.size());
    bool settled = true;
    for (size_t k = 0; k < carried.size(); ++k) {
      settled = !loosen(types[k].shape, inner.shape(next[carried[k]]), loosened[k]) && settled;
    }
    if (!settled) continue;

    ValueIds results{as_condition(inner, checked_call(condition, inner, next, 1)[0])};
    for (const size_t i : carried) results.push_back(next[i]);
    inputs[1] = as_condition(b, checked_call(condition, b, values, 1)[0]);
    const ValueIds last = b.emit_all(ops::Loop{finished(graph, results), carried.size()}, inputs);
    ValueIds outputs = values;
    for (size_t k = 0; k < carried.size(); ++k) outputs[carried[k]] = last[k];
    return outputs;
  }
  throw Unsupported("the shapes that the loop carries do not settle");
}

Graph CallBudget::call(size_t nodes, const std::function<Graph()>& import) {
  nodes_ += nodes + 1;
  if (depth_ >= limits::kSubgraphDepth) {
    throw InvalidModel("subgraphs call one another more than {} deep", limits::kSubgraphDepth);
  }
  if (nodes_ > limits::kNodes) throw Unsupported("its subgraphs are past the limit of {} nodes", limits::kNodes);
  struct Level {
    size_t& depth;
    ~Level() { --depth; }
  } const level{++depth_};
  return import();
}

}  // namespace brink::formats
