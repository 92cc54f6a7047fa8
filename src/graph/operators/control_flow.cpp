#include "graph/operators/control_flow.h"

#include "base/errors.h"
#include "graph/copier.h"
#include "graph/evaluate.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/loop_control.h"
#include "ops/movement/reshape.h"
#include "ops/random/random.h"

namespace brink::ops {
namespace {

/// A Loop and its body both take two values before the carried ones.
constexpr size_t kFirstCarried = 2;

/// Checks the types of the node's inputs from `first` on against the body's from `first_in_body` on.
void check_arguments(const Inputs& in, size_t first, const Graph& body, size_t first_in_body) {
  const size_t given = std::max(in.size(), first) - first;
  if (body.inputs().size() != first_in_body + given) {
    throw InvalidModel("a subgraph with {} inputs is given {}", body.inputs().size(), first_in_body + given);
  }
  for (size_t i = 0; i < given; ++i) {
    const Port& port = body.inputs()[first_in_body + i];
    if (body.element(port.value) != in.element(first + i)) {
      throw InvalidModel("the subgraph's input '{}' is {}, but is given {}", port.name, body.element(port.value),
                         in.element(first + i));
    }
  }
}

ElementTypes output_types(const Graph& body) {
  ElementTypes types;
  for (const Port& port : body.outputs()) types.push_back(body.element(port.value));
  return types;
}

Shapes output_shapes(const Graph& body) {
  Shapes shapes;
  for (const Port& port : body.outputs()) shapes.push_back(body.shape(port.value));
  return shapes;
}

std::vector<Fact> facts_from(const Inputs& in, size_t first) {
  std::vector<Fact> facts;
  for (size_t i = first; i < in.size(); ++i) facts.push_back(in.fact(i));
  return facts;
}

std::vector<Tensor> tensors_from(const Inputs& in, size_t first) {
  std::vector<Tensor> tensors;
  for (size_t i = first; i < in.size(); ++i) tensors.push_back(in.has(i) ? in[i] : Tensor());
  return tensors;
}

void set_all(Outputs& out, std::vector<Tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) out.set(i, std::move(tensors[i]));
}

/// What is known of a tensor that has one shape or the other.
Shape either(const Shape& a, const Shape& b) {
  if (!a.is_ranked() || !b.is_ranked() || a.rank() != b.rank()) return Shape::unranked();
  Dims dims = a.dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != b[axis]) dims[axis] = Dim::unknown();
  }
  return dims;
}

Dim flops_of(const Graph& graph) {
  Dim total;
  for (const Node& node : graph.nodes()) {
    const Inputs inputs = graph.facts(node.inputs);
    Shapes outputs;
    for (const ValueId output : node.outputs) outputs.push_back(graph.shape(output));
    const bool ranked = inputs.all_ranked() && graph.facts(node.outputs).all_ranked();
    total = total + (ranked ? node.op.flops(inputs, outputs) : Dim::unknown());
  }
  return total;
}

/// The branches that may run, on these inputs. One that does not fit them would fail, so it says nothing.
std::vector<Graph> possible_branches(const If& op, const Inputs& in) {
  const std::vector<Fact> arguments = facts_from(in, 1);
  std::vector<Graph> branches;
  if (const Tensor* condition = in.constant(0)) {
    branches.push_back(specialized(is_true(*condition) ? *op.then_body : *op.else_body, arguments));
    return branches;
  }
  for (const Body* body : {&op.then_body, &op.else_body}) {
    try {
      branches.push_back(specialized(**body, arguments));
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::internal || (body == &op.else_body && branches.empty())) throw;
    }
  }
  return branches;
}

/// How many loops deep inference is. Each level may infer its body several times, which multiplies.
class LoopDepth {
 public:
  LoopDepth() { ++depth_; }
  LoopDepth(const LoopDepth&) = delete;
  LoopDepth& operator=(const LoopDepth&) = delete;
  ~LoopDepth() { --depth_; }

  bool is_too_deep() const { return depth_ > 4; }

 private:
  static inline thread_local int depth_ = 0;
};

/// Makes `shape` cover `next` too, and says whether it had to change. `varying` marks the axes that have already.
bool widen(Shape& shape, const Shape& next, std::vector<bool>& varying) {
  if (!shape.is_ranked()) return false;
  if (!next.is_ranked() || next.rank() != shape.rank()) {
    shape = Shape::unranked();
    return true;
  }
  varying.resize(shape.rank());
  bool changed = false;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (varying[axis] || shape[axis] == next[axis]) continue;
    shape = with_size(shape, axis, Dim::unknown());
    varying[axis] = true;
    changed = true;
  }
  return changed;
}

Dim iteration_count(const Inputs& in, const Graph& body) {
  const auto limit = in.has(0) ? in.dims(0) : std::nullopt;
  if (!limit) return Dim::unknown();
  if (in.has(1)) {
    ValueId next = body.outputs()[0].value;
    while (body.producer(next) != nullptr && body.producer(next)->op.is<Identity>())
      next = body.producer(next)->inputs[0];
    const bool stays_true =
        next == body.inputs()[1].value || (body.constant(next) != nullptr && is_true(*body.constant(next)));
    if (in.constant(1) == nullptr || !is_true(in[1]) || !stays_true) return Dim::unknown();
  }
  return max_dim(limit->front(), 0);
}

/// Gathers one output of every iteration along a new first axis.
class LoopStack {
 public:
  /// `expected` is the number of iterations, or 1 if that is not known.
  void push(const Tensor& part, int64_t expected) {
    if (count_ == 0) {
      shape_ = part.shape();
      room_ = Tensor(part.type(), {expected, part.size()});
    }
    require_stackable(part, shape_);
    if (count_ == room_.shape()[0]) {
      Tensor larger(part.type(), {2 * count_, part.size()});  // What stays untouched of it takes no memory.
      copy_elements(room_, 0, larger, 0, room_.size());
      room_ = std::move(larger);
    }
    copy_elements(part, 0, room_, count_++ * part.size(), part.size());
  }

  /// With no iteration to tell, sizes that the body leaves open are taken as 0.
  Tensor result(const TensorType& declared) const {
    Ints shape{count_};
    shape.insert(shape.end(), shape_.begin(), shape_.end());
    if (count_ == 0 && declared.shape.is_ranked()) {
      for (const Dim& dim : declared.shape.dims()) shape.push_back(dim.known().value_or(0));
    }
    return Tensor::wrap(declared.element, std::move(shape), room_.data(), room_.owner());
  }

 private:
  Ints shape_;
  Tensor room_;
  int64_t count_ = 0;
};

}  // namespace

bool draws_random_numbers(const Op& op) {
  return random_source(op) != nullptr || ((op.is<If>() || op.is<Loop>()) && !op.is_foldable());
}

bool draws_random_numbers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) { return draws_random_numbers(node.op); });
}

ElementTypes If::element_types(const Inputs& in) const {
  if (in.element(0) != ElementType::boolean) throw InvalidModel("the condition is {}, not bool", in.element(0));
  check_arguments(in, 1, *then_body, 0);
  check_arguments(in, 1, *else_body, 0);
  ElementTypes types = output_types(*then_body);
  if (types != output_types(*else_body)) {
    throw InvalidModel("one branch gives {} and the other {}", types, output_types(*else_body));
  }
  return types;
}

Shapes If::shapes(const Inputs& in) const {
  require_single(in, 0);
  const std::vector<Graph> branches = possible_branches(*this, in);
  Shapes shapes = output_shapes(branches.front());
  const Shapes others = output_shapes(branches.back());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = either(shapes[i], others[i]);
  return shapes;
}

Dim If::flops(const Inputs& in, const Shapes&) const {
  const std::vector<Graph> branches = possible_branches(*this, in);
  const Dim first = flops_of(branches[0]);
  return branches.size() == 1 ? first : max_dim(first, flops_of(branches[1]));
}

void If::evaluate(const Inputs& in, Outputs& out) const {
  set_all(out, brink::evaluate(is_true(in[0]) ? *then_body : *else_body, tensors_from(in, 1)));
}

std::vector<Tensor> Loop::run(std::span<const Tensor> inputs,
                              const std::function<std::vector<Tensor>(std::span<const Tensor>)>& run_body) const {
  std::vector<Tensor> arguments(inputs.begin(), inputs.end());
  arguments.resize(std::max(arguments.size(), kFirstCarried));
  int64_t largest = 0;
  for (const Tensor& input : inputs) largest = std::max(largest, input.size());
  LoopControl control(arguments[0] ? &arguments.front() : nullptr, arguments[1] ? &arguments[1] : nullptr, largest);
  arguments[1] = filled(ElementType::boolean, {}, 1);
  std::vector<LoopStack> scanned(body->outputs().size() - 1 - carried);
  while (control.next()) {
    const int64_t iteration = control.iteration();
    // The body may have handed the last count on as a result.
    if (iteration == 0 || arguments[0].owner().use_count() > 1) arguments[0] = Tensor(ElementType::i64, {});
    arguments[0].values<int64_t>()[0] = iteration;
    std::vector<Tensor> results = run_body(arguments);
    control.set_condition(results[0]);
    for (size_t i = 0; i < carried; ++i) arguments[kFirstCarried + i] = std::move(results[1 + i]);
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push(results[1 + carried + i], control.expected());
  }

  std::vector<Tensor> outputs;
  for (size_t i = 0; i < carried; ++i) outputs.push_back(std::move(arguments[kFirstCarried + i]));
  for (const LoopStack& stack : scanned) {
    outputs.push_back(stack.result(body->fact(body->outputs()[1 + outputs.size()].value).type));
  }
  return outputs;
}

ElementTypes Loop::element_types(const Inputs& in) const {
  require_integer(in, 0);
  check_arguments(in, kFirstCarried, *body, kFirstCarried);
  ElementTypes types = output_types(*body);
  if (types.size() <= carried || body->inputs().size() - kFirstCarried < carried) {
    throw InvalidModel("a body with {} inputs and {} outputs cannot carry {} values", body->inputs().size(),
                       types.size(), carried);
  }
  types.erase(types.begin());
  for (size_t i = 0; i < carried; ++i) {
    if (types[i] != in.element(kFirstCarried + i)) {
      throw InvalidModel("carried value {} changes from {} to {}", i, in.element(kFirstCarried + i), types[i]);
    }
  }
  return types;
}

Shapes Loop::shapes(const Inputs& in) const {
  require_single(in, 0);
  require_single(in, 1);
  const Graph steady = steady_body(*this, in);
  const Dim count = iteration_count(in, steady);
  Shapes shapes = output_shapes(steady);
  shapes.erase(shapes.begin());
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (i < carried) {
      // A size that varies is not the one that the last iteration started with.
      shapes[i] = either(in.shape(kFirstCarried + i), steady.shape(steady.inputs()[kFirstCarried + i].value));
    } else if (shapes[i].is_ranked()) {
      Dims dims = shapes[i].dims();
      dims.insert(dims.begin(), count);
      shapes[i] = dims;
    }
  }
  return shapes;
}

Dim Loop::flops(const Inputs& in, const Shapes&) const {
  const Graph steady = steady_body(*this, in);
  return iteration_count(in, steady) * flops_of(steady);
}

std::string Loop::attributes() const { return AttributeText().add("carried", carried, 0).text(); }

void Loop::evaluate(const Inputs& in, Outputs& out) const {
  const Loop steady{std::make_shared<const Graph>(steady_body(*this, in)), carried};
  const auto run_body = [&](std::span<const Tensor> arguments) { return brink::evaluate(*steady.body, arguments); };
  set_all(out, steady.run(tensors_from(in, 0), run_body));
}

Graph steady_body(const Loop& op, const Inputs& in) {
  const LoopDepth depth;
  std::vector<Fact> facts = facts_from(in, kFirstCarried);
  for (size_t i = 0; i < op.carried; ++i) {
    facts[i] = {{facts[i].type.element, depth.is_too_deep() ? Shape::unranked() : facts[i].type.shape}};
  }
  facts.insert(facts.begin(), {Fact{{ElementType::i64, Shape()}}, Fact{{ElementType::boolean, Shape()}}});
  std::vector<std::vector<bool>> varying(op.carried);
  while (true) {
    Graph body = specialized(*op.body, facts);
    bool changed = false;
    for (size_t i = 0; i < op.carried; ++i) {
      changed |= widen(facts[kFirstCarried + i].type.shape, body.shape(body.outputs()[1 + i].value), varying[i]);
    }
    if (!changed) return body;
  }
}

std::vector<const Graph*> bodies_of(const Op& op) {
  std::vector<const Graph*> graphs;
  for (const Body& body : op.bodies()) graphs.push_back(body.get());
  return graphs;
}

Op transform_bodies(const Op& op, const std::function<Graph(const Graph&)>& pass) {
  Bodies bodies = op.bodies();
  for (Body& body : bodies) body = std::make_shared<const Graph>(pass(*body));
  return op.with_bodies(bodies);
}

}  // namespace brink::ops
