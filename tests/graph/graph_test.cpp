#include "base/numbers.h"
#include "base/text.h"
#include "graph/copier.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/rewrite.h"
#include "support/tensors.h"

namespace brink::testing {
namespace {

using Single = ops::Unary::Function;

/// An expression, and its value at the test's values of the symbols.
struct Worked {
  Dim dim;
  int64_t value;
};

Worked random_expression(Random& random, const Worked& a, const Worked& b, int depth) {
  if (depth == 0) {
    const int64_t number = random.integer(-6, 6);
    return random.pick({a, b, Worked{number, number}});
  }
  const Worked left = random_expression(random, a, b, depth - 1);
  const Worked right = random_expression(random, a, b, static_cast<int>(random.integer(0, depth - 1)));
  const int64_t choice = random.integer(0, 4);
  if (choice == 0) return {left.dim + right.dim, left.value + right.value};
  if (choice == 1) return {left.dim - right.dim, left.value - right.value};
  if (choice == 2 || right.value == 0) return {left.dim * right.dim, left.value * right.value};
  return {floor_div(left.dim, right.dim), floor_div(left.value, right.value)};
}

TEST(Dim, AgreesWithIntegerArithmetic) {
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    const Worked a{Dim::symbol("a", 0), random.integer(0, 9)};
    const Worked b{Dim::symbol("b", 3), random.integer(3, 12)};
    const Worked x = random_expression(random, a, b, 3);
    const Worked y = random_expression(random, a, b, 1);
    SCOPED_TRACE(format("{} and {} at a={}, b={}", x.dim, y.dim, a.value, b.value));
    ASSERT_EQ(x.dim.substitute(a.dim, a.value).substitute(b.dim, b.value).known(), x.value);
    ASSERT_LE(x.dim.lower_bound().value_or(x.value), x.value);
    ASSERT_TRUE(!provably_at_most(x.dim, y.dim) || x.value <= y.value);
    ASSERT_TRUE(!provably_different(x.dim, y.dim) || x.value != y.value);
  }
}

TEST(Dim, ProvesNothingFromADifferenceTooLongToKeep) {
  Dim a;
  Dim b;
  for (int i = 0; i < 60; ++i) {
    a = a + Dim::unknown();
    b = b + Dim::unknown();
  }
  EXPECT_FALSE(provably_at_most(a, b));
  EXPECT_FALSE(provably_different(a, b));
  EXPECT_TRUE(provably_at_most(0, a + b));
}

TEST(Dim, HasOneFormForEqualSizes) {
  const Dim t = Dim::symbol("T");
  EXPECT_EQ(floor_div(floor_div(t, 2), 2), floor_div(t, 4));
  EXPECT_EQ(floor_div(t * t * 6 + t * 3, t * 3), t * 2 + 1);
  EXPECT_EQ(to_string(floor_div(t * 2 + 9, 8)), "T/4+1");
  EXPECT_NE(t, Dim::symbol("T"));
}

TEST(Dim, ComparesWithTheEndsOfTheIntegersWithoutOverflow) {
  const Dim t = Dim::symbol("T");
  EXPECT_EQ(min_dim(t, INT64_MAX), t);
  EXPECT_EQ(max_dim(t, INT64_MIN), t);
  EXPECT_TRUE(provably_different(t, INT64_MIN));
  EXPECT_NO_THROW(provably_different(INT64_MAX, t));
}

TEST(Shape, BroadcastsWithoutAssumingThatASymbolIsNotOne) {
  const Dim a = Dim::symbol("a");
  const Shape both = broadcast({a, a, 1}, {Dim::symbol("b"), 3, a});
  EXPECT_EQ(to_string(both), "[?,3,a]");
  EXPECT_TRUE(refuses([] { broadcast({2}, {3}); }, Error::Kind::invalid_model, "do not broadcast"));
}

/// y = relu(neg(neg(x))), with a name on the inner result.
Graph double_negation() {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {Dim::symbol("N")}});
  const ValueId same = ops::unary(b, Single::neg, ops::unary(b, Single::neg, x));
  graph.add_name(same, {"same"});
  graph.add_output("y", ops::unary(b, Single::relu, same));
  return graph;
}

ValueIds cancel_negations(Patch& patch) {
  const auto inner = patch.sole_producer<ops::Unary>(patch.input(0));
  const Op negation = ops::Unary{Single::neg};
  return inner && patch.node().op == negation && inner.node->op == negation ? ValueIds{inner.input(0)} : ValueIds{};
}

TEST(Rewrite, KeepsNamesAndDropsWhatNothingReads) {
  const Graph graph = rewrite(double_negation(), std::vector<Rule>{cancel_negations});
  EXPECT_EQ(graph.nodes().size(), 1U);
  EXPECT_EQ(find_value(graph, "same"), graph.inputs()[0].value);
}

TEST(Rewrite, CountsOutputsAndStateWritesAsReaders) {
  Graph read_out = double_negation();
  read_out.add_output("inner", read_out.nodes()[0].outputs[0]);
  EXPECT_EQ(rewrite(read_out, std::vector<Rule>{cancel_negations}).nodes().size(), 3U);
  Graph remembered = double_negation();
  remembered.write_state(remembered.add_state("last", floats({1}, {0})), remembered.nodes()[0].outputs[0]);
  EXPECT_EQ(rewrite(remembered, std::vector<Rule>{cancel_negations}).nodes().size(), 3U);
}

TEST(Rewrite, RefusesARuleThatChangesAType) {
  const std::vector<Rule> rules{[](Patch& patch) { return ValueIds{ops::integers(patch, {1})}; }};
  EXPECT_TRUE(refuses([&] { rewrite(double_negation(), rules); }, Error::Kind::internal, "changed the type"));
}

TEST(Rewrite, FreesFoldedConstantsAndLeavesHugeFillsAlone) {
  Graph graph;
  Builder b(graph);
  const ValueId weights = b.constant(filled(ElementType::f32, {5000}, 2));
  const std::weak_ptr<const void> memory = b.constant_value(weights)->owner();
  graph.add_output("folded", ops::unary(b, Single::neg, weights));
  graph.add_output("filled", ops::fill(b, ops::scalar(b, ElementType::f32, 1), ops::integers(b, {1 << 26})));
  const Graph result = rewrite(std::move(graph), {});
  EXPECT_TRUE(memory.expired());
  EXPECT_TRUE(close(result.fact(result.outputs()[0].value).constant, filled(ElementType::f32, {5000}, -2)));
  EXPECT_EQ(result.nodes().size(), 1U);
}

TEST(Graph, SpecialisesAndEvaluates) {
  const Graph graph = specialized(double_negation(), std::vector{Fact{{ElementType::f32, {2}}}});
  EXPECT_EQ(to_string(graph.shape(graph.outputs()[0].value)), "[2]");
  EXPECT_TRUE(close(evaluate(graph, std::vector{floats({2}, {-1, 2})})[0], floats({2}, {0, 2})));
}

TEST(Graph, AnErrorNamesTheUsersNode) {
  Graph graph;
  Builder b(graph, {{"head/sum", "AddV2"}});
  const auto mismatch = [&] { ops::add(b, ops::integers(b, {1, 2}), ops::integers(b, {1, 2, 3})); };
  EXPECT_TRUE(refuses(mismatch, Error::Kind::invalid_model, "node 'head/sum' (AddV2): the shapes [2] and [3]"));
}

}  // namespace
}  // namespace brink::testing
