#include "transform/simplify/assertions.h"

#include "base/errors.h"
#include "graph/operators/build.h"
#include "ops/elementwise/assertion.h"
#include "ops/indexing/range.h"
#include "ops/movement/transpose.h"
#include "transform/integer/bodies.h"

namespace brink {
namespace {

/// How many of the condition's elements fail, as an f32.
ValueId count_failures(Builder& b, ValueId condition) {
  using namespace ops;
  condition = reshape(b, condition, Ints{-1});
  if (is_float(b.element(condition))) {
    // Runtimes disagree on how NaN compares.
    const ValueId is_nan = unary(b, Unary::Function::is_nan, condition);
    condition = binary(b, Binary::Function::logical_or, is_nan, unary(b, Unary::Function::is_inf, condition));
  } else {
    condition = unary(b, Unary::Function::logical_not, condition);
  }
  return reduce(b, Reduce::Function::sum, cast(b, condition, ElementType::f32), {0}, false);
}

ValueIds expand_assertion(Patch& b, bool is_body) {
  using namespace ops;
  const auto* assertion = b.node().op.as<Assertion>();
  if (assertion == nullptr) return {};
  const ValueId x = b.input(0);
  if (const Tensor* known = b.constant_value(b.input(1))) {
    if (Assertion::holds(*known)) return {x};
    // A body may never run. What it guards is its verdict, which an assertion outside it checks.
    if (is_body) return {scalar_like(b, x, 0)};
    throw InvalidArgument("{}: {}, whatever the inputs are", describe(b.node()), assertion->failure);
  }
  // The range is [0, 1] if nothing fails, and otherwise too long for the product. Optimisers see through a Reshape.
  const ValueId fails = unary(b, Unary::Function::sign, count_failures(b, b.input(1)));
  const ValueId length = cast(b, add(b, fails, scalar_like(b, fails, 2)), ElementType::i64);
  const ValueId range = b.emit(Range{}, {scalar_like(b, length, 0), length, scalar_like(b, length, 1)});
  const ValueId product =
      mul(b, cast(b, range, ElementType::f32), b.constant(Tensor::of({2}, std::vector{2.0F, 1.0F})));
  const ValueId one = cast(b, reduce(b, Reduce::Function::sum, product, {0}, false), b.element(x));
  return {b.element(x) == ElementType::boolean ? binary(b, Binary::Function::logical_and, x, one) : mul(b, x, one)};
}

Graph expand_assertions_in(Graph graph, bool is_body) {
  if (!integer::contains(graph, [](const Op& op) { return op.is<ops::Assertion>(); })) return graph;
  const auto in_body = [](Graph body) { return expand_assertions_in(std::move(body), true); };
  const Rule rules[] = {[&](Patch& patch) { return expand_assertion(patch, is_body); },
                        [&](Patch& patch) { return integer::map_bodies(patch, in_body); }};
  return rewrite(std::move(graph), rules, {.most_rounds = 1});
}

}  // namespace

ValueIds simplify_assertion(Patch& patch) {
  if (!patch.node().op.is<ops::Assertion>()) return {};
  if (const Tensor* known = patch.constant_value(patch.input(1))) {
    return ops::Assertion::holds(*known) ? ValueIds{patch.input(0)} : ValueIds{};
  }
  const auto turned = patch.producer<ops::Transpose>(patch.input(1));
  return turned ? patch.emit_all(patch.node().op, {patch.input(0), turned.input(0)}) : ValueIds{};
}

Graph expand_assertions(Graph graph) { return expand_assertions_in(std::move(graph), false); }

}  // namespace brink
