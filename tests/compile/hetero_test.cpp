#include <set>

#include "compile/fake_device.h"
#include "compile/partition.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::testing {
namespace {

using Function = ops::Unary::Function;

/// A lacks Tanh, and B has everything.
struct TwoDevices {
  explicit TwoDevices(bool holds_state = true) : a(holds_state), b(holds_state) { a.lacks = {"Tanh"}; }

  Placement placement(const std::map<std::string, size_t>& affinity = {}) {
    Placement result{{{&a, "A"}, {&b, "B"}}};
    if (!affinity.empty()) result.affinity = std::make_shared<const std::map<std::string, size_t>>(affinity);
    return result;
  }

  FakeDevice a;
  FakeDevice b;
};

ValueId tanh_of(Builder& b, ValueId x) { return ops::unary(b, Function::tanh, x); }
ValueId sin_of(Builder& b, ValueId x) { return ops::unary(b, Function::sin, x); }

std::vector<Piece> pieces_of(const Graph& graph, const Placement& placement) {
  return partition(graph, placement, SizeFlow(graph, {}, false));
}

std::string targets_of(const Graph& graph, const Placement& placement) {
  std::string order;
  for (const Piece& piece : pieces_of(graph, placement)) order += placement.targets[piece.target].name;
  return order;
}

/// Sines, hyperbolic tangents and sums of earlier values, with `state_count` states among those.
Graph random_web(Random& random, int64_t node_count, int64_t state_count) {
  Graph graph;
  Builder b(graph);
  ValueIds values{graph.add_input("x", {ElementType::f32, {3}})};
  for (int64_t i = 0; i < state_count; ++i) values.push_back(graph.add_state(format("s{}", i), random.floats({3})));
  const auto any = [&] { return values[random.integer(0, std::ssize(values) - 1)]; };
  for (int64_t i = 0; i < node_count; ++i) {
    const ValueId x = any();
    const int64_t kind = random.integer(0, 2);
    values.push_back(kind == 0 ? tanh_of(b, x) : kind == 1 ? sin_of(b, x) : ops::add(b, x, any()));
  }
  for (int64_t i = 0; i < state_count; ++i) graph.write_state(values[1 + i], any());
  graph.add_output("y", values.back());
  graph.add_output("z", any());
  return graph;
}

/// A breadth-first search over the sets of nodes that can have run, each move being any set for one device.
size_t fewest_pieces(const Graph& graph) {
  const size_t count = graph.nodes().size();
  std::vector<unsigned> needs(count);
  unsigned on_b = 0;
  for (size_t i = 0; i < count; ++i) {
    if (graph.nodes()[i].op.name() == "Tanh") on_b |= 1U << i;
    for (const ValueId input : graph.nodes()[i].inputs) {
      if (const auto writer = graph.value(input).producer) needs[i] |= 1U << *writer;
    }
  }
  const unsigned all = (1U << count) - 1;
  std::set<unsigned> reached{0};
  size_t pieces = 0;
  for (; !reached.contains(all); ++pieces) {
    std::set<unsigned> next;
    for (const unsigned done : reached) {
      for (const unsigned side : {on_b & ~done, all & ~on_b & ~done}) {
        for (unsigned piece = side; piece != 0; piece = (piece - 1) & side) {
          unsigned needed = 0;
          for (size_t i = 0; i < count; ++i) needed |= (piece >> i & 1U) != 0 ? needs[i] : 0;
          if ((needed & ~(done | piece)) == 0) next.insert(done | piece);
        }
      }
    }
    reached = std::move(next);
  }
  return pieces;
}

TEST(Hetero, SplitsADevicesNodesWhereOnePieceWouldMakeACycle) {
  Graph graph;
  Builder b(graph);
  const ValueId first = sin_of(b, graph.add_input("x", {ElementType::f32, {2}}));
  graph.add_output("y", ops::add(b, first, tanh_of(b, first)));
  EXPECT_EQ(targets_of(graph, TwoDevices().placement()), "ABA");
}

TEST(Hetero, MakesAsFewPiecesAsASearchFinds) {
  TwoDevices devices;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    const Graph graph = random_web(random, 9, 0);
    ASSERT_EQ(pieces_of(graph, devices.placement()).size(), fewest_pieces(graph)) << to_string(graph);
  }
}

TEST(Hetero, StepsRandomGraphsWithStateAsTheirDefinitionDoes) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    TwoDevices devices(seed % 4 != 0);
    const Graph graph = random_web(random, 12, 3);
    const Compiled plan(graph, devices.placement());
    std::vector<Tensor> arguments{{}};
    for (const State& state : graph.states()) arguments.push_back(state.initial);
    for (int step = 0; step < 4; ++step) {
      arguments[0] = random.floats({3});
      const std::vector<Tensor> expected = evaluate(graph, arguments);
      const std::vector<Tensor> actual = plan.run({arguments[0]});
      for (size_t i = 0; i < 2; ++i) ASSERT_TRUE(close(actual[i], expected[i])) << to_string(graph);
      std::copy(expected.begin() + 2, expected.end(), arguments.begin() + 1);
      for (size_t i = 0; i < 3; ++i) ASSERT_TRUE(close(plan.state.get(i), arguments[1 + i])) << to_string(graph);
    }
  }
}

TEST(Hetero, LeavesAStateOnItsDeviceAndWholeIfALaterPieceFails) {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {2}});
  const ValueId at = graph.add_input("at", {ElementType::i64, {1}});
  const ValueId total = graph.add_state("total", floats({2}, {0, 0}));
  const ValueId next = ops::add(b, total, x);
  graph.write_state(total, next);
  graph.add_output("y", ops::gather(b, next, at));

  TwoDevices devices;
  devices.a.lacks = {"Gather"};
  const Compiled plan(graph, devices.placement());
  EXPECT_EQ(devices.a.held_states, 1);
  const Tensor step = floats({2}, {1, 10});
  plan.run({step, position(0)});
  EXPECT_THROW(plan.run({step, position(2)}), Error);
  EXPECT_TRUE(close(plan.run({step, position(1)})[0], floats({1}, {20})));
}

TEST(Hetero, SplitsBodiesAndEachNewShape) {
  TwoDevices devices;
  devices.a.lacks = {"Mul"};
  const Compiled plan(branching({Dim::unknown()}), devices.placement());
  EXPECT_TRUE(close(plan.run({floats({2}, {1, 2}), flag(false)})[0], floats({2}, {-2, -5})));
  EXPECT_EQ(devices.b.compiled, 0);
  EXPECT_TRUE(close(plan.run({floats({1}, {4}), flag(true)})[0], floats({1}, {-7})));
  EXPECT_EQ(devices.b.compiled, 1);
}

TEST(Hetero, GivesEachDevicesReasonForANodeThatNoneTakes) {
  TwoDevices devices;
  devices.a.lacks = devices.b.lacks = {"Mul"};
  const char* const message = "'scale'): A: the fake lacks it; B: the fake lacks it";
  EXPECT_TRUE(refuses([&] { Compiled(scaling({2}, 3), devices.placement()); }, Error::Kind::unsupported, message));
  const Compiled open(scaling({Dim::unknown()}, 3), devices.placement());
  EXPECT_TRUE(refuses([&] { open.run({floats({1}, {1})}); }, Error::Kind::unsupported, message));
}

TEST(Hetero, KeepsAReshapeWithTheNodesAroundIt) {
  Graph graph;
  Builder b(graph);
  graph.add_output("y", tanh_of(b, ops::reshape(b, tanh_of(b, graph.add_input("x", {ElementType::f32, {4}})), {2, 2})));
  EXPECT_EQ(targets_of(graph, TwoDevices().placement()), "B");
}

TEST(Hetero, UnpacksAWeightInThePieceThatReadsIt) {
  for (const char* lacking : {"Tanh", "MatMul"}) {
    Graph graph;
    Builder b(graph);
    const ValueId weights = b.emit(ops::DequantizeLinear{}, {b.constant(filled(ElementType::i8, {64, 64}, 3)),
                                                             ops::scalar(b, ElementType::f32, 0.5)});
    const ValueId x = tanh_of(b, sin_of(b, graph.add_input("x", {ElementType::f32, {1, 64}})));
    graph.add_output("y", b.emit(ops::MatMul{}, {x, weights}));
    TwoDevices devices;
    devices.a.lacks = {lacking};
    EXPECT_EQ(pieces_of(graph, devices.placement()).back().inputs, ValueIds{x}) << lacking;
  }
}

TEST(Hetero, DoesNotMergeNodesThatTheAffinityPutsApart) {
  Graph graph;
  Builder product(graph, {{"product", "MatMul"}});
  Builder scale(graph, {{"scale", "Mul"}});
  const ValueId x = graph.add_input("x", {ElementType::f32, {1, 2}});
  const ValueId y = product.emit(ops::MatMul{}, {x, product.constant(floats({2, 2}, {1, 2, 3, 4}))});
  graph.add_output("y", ops::mul(scale, y, ops::scalar_like(scale, y, 2)));

  TwoDevices devices;
  EXPECT_EQ(prepared_for(graph, devices.placement()).nodes().size(), 1);
  for (const auto& [pinned, order] : {std::pair{"scale", "AB"}, {"product", "BA"}}) {
    const Placement placement = devices.placement({{pinned, 1}});
    EXPECT_EQ(targets_of(prepared_for(graph, placement), placement), order);
    EXPECT_TRUE(close(Compiled(graph, placement).run({floats({1, 2}, {1, 1})})[0], floats({1, 2}, {8, 12})));
  }
}

TEST(Hetero, RefusesAnAffinityThatTheDeviceCannotHonour) {
  TwoDevices devices;
  devices.a.lacks = {"Mul"};
  EXPECT_TRUE(refuses([&] { Compiled(scaling({2}, 3), devices.placement({{"scale", 0}})); }, Error::Kind::unsupported,
                      "the affinity puts it on A: the fake lacks it"));
}

TEST(Hetero, SplitsAChainOfTwentyThousandNodes) {
  Graph graph;
  Builder b(graph);
  ValueId x = graph.add_input("x", {ElementType::f32, {1}});
  for (int i = 0; i < 10'000; ++i) x = tanh_of(b, sin_of(b, x));
  graph.add_output("y", x);
  EXPECT_EQ(pieces_of(graph, TwoDevices().placement()).size(), 20'000);
}

}  // namespace
}  // namespace brink::testing
