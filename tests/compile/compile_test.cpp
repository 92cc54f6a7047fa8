#include "compile/fake_device.h"

namespace brink::testing {
namespace {

Tensor ones(int64_t length) { return filled(ElementType::f32, {length}, 1); }

TEST(Compile, CompilesAStaticModelAtOnce) {
  FakeDevice device;
  const Compiled plan(scaling({2}, 3), device);
  EXPECT_EQ(device.compiled, 1);
  EXPECT_TRUE(close(plan.run({floats({2}, {1, 2})})[0], floats({2}, {3, 6})));
  EXPECT_EQ(device.compiled, 1);
}

TEST(Compile, LeavesTheDeviceAsTheLastOwnerOfTheWeights) {
  Graph graph;
  Builder b(graph);
  const ValueId weights = b.constant(Random(1).floats({4096}));
  const std::weak_ptr<const void> memory = graph.constant(weights)->owner();
  graph.add_output("y", ops::add(b, graph.add_input("x", {ElementType::f32, {4096}}), weights));

  FakeDevice device;
  device.on_compile = [&](Graph& given) {
    given = {};
    EXPECT_TRUE(memory.expired());
  };
  make_executable(std::move(graph), {{{&device, "FAKE"}}});
  EXPECT_EQ(device.compiled, 1);
}

TEST(Compile, AsksADeviceThatCompilesForItselfOnceForEachShape) {
  FakeDevice device;
  const Compiled plan(scaling(Shape::unranked(), 3), device);
  EXPECT_EQ(device.compiled, 0);
  for (const Ints& shape : {Ints{2}, Ints{1, 2}, Ints{2}, Ints{}, Ints{1, 2}}) {
    EXPECT_TRUE(close(plan.run({filled(ElementType::f32, shape, 2)})[0], filled(ElementType::f32, shape, 6)));
  }
  EXPECT_EQ(device.compiled, 3);
}

TEST(Compile, KeepsOnlyThePiecesThatWereUsedLast) {
  FakeDevice device;
  const Compiled plan(scaling({Dim::unknown()}, 3), device);
  for (int64_t length = 2; length <= 100; ++length) {
    plan.run({ones(1)});
    plan.run({ones(length)});
  }
  EXPECT_EQ(device.compiled, 100);
  EXPECT_EQ(device.live_executions, 8);
  EXPECT_EQ(device.live_programs, 8);
}

TEST(Compile, CompilesBothBranchesAndGivesMemoryToTheOneThatIsTaken) {
  FakeDevice device;
  const Compiled plan(branching({2}), device);
  EXPECT_EQ(device.compiled, 4);
  EXPECT_TRUE(close(plan.run({floats({2}, {1, 2}), flag(true)})[0], floats({2}, {-1, -3})));
  EXPECT_EQ(device.live_executions, 3);
  EXPECT_TRUE(close(plan.run({floats({2}, {1, 2}), flag(false)})[0], floats({2}, {-2, -5})));
  EXPECT_EQ(device.live_executions, 4);
  EXPECT_EQ(device.compiled, 4);
}

TEST(Compile, CompilesALoopsBodyOnceWithItsConstants) {
  FakeDevice device;
  device.on_compile = [](const Graph& body) { EXPECT_EQ(body.inputs().size(), 1); };
  const Compiled plan(powers(), device);
  const auto results = plan.run({floats({1}, {2}), filled(ElementType::i64, {}, 4)});
  EXPECT_TRUE(close(results[0], floats({1}, {162})));
  EXPECT_TRUE(close(results[1], floats({4, 1}, {6, 18, 54, 162})));
  EXPECT_EQ(device.compiled, 1);
}

TEST(Compile, CompilesWhatFollowsADataDependentShapeWhenItIsKnown) {
  FakeDevice device;
  const Compiled plan(sieve(4, 1), device);
  EXPECT_TRUE(close(plan.run({floats({4}, {5, 0, 7, 0})})[0], floats({2}, {4, 6})));
  EXPECT_TRUE(close(plan.run({floats({4}, {0, 2, 0, 3})})[0], floats({2}, {1, 2})));
  EXPECT_EQ(device.compiled, 1);
  EXPECT_TRUE(close(plan.run({floats({4}, {0, 0, 0, 0})})[0], floats({0}, {})));
}

TEST(Compile, TakesALongChainOfDataDependentShapes) {
  FakeDevice device;
  const Compiled plan(sieve(4, 200), device);
  EXPECT_TRUE(close(plan.run({floats({4}, {500, 7, 199, 201})})[0], floats({2}, {300, 1})));
  EXPECT_TRUE(close(plan.run({floats({4}, {100, 250, 3, 0})})[0], floats({1}, {50})));
}

TEST(Compile, GivesEachResultMemoryOfItsOwn) {
  Graph graph = scaling({2}, 3);
  const Tensor constant = floats({1}, {9});
  graph.add_output("again", graph.outputs()[0].value);
  graph.add_output("input", graph.inputs()[0].value);
  graph.add_output("constant", graph.add_constant(constant));
  FakeDevice device;
  const Tensor x = floats({2}, {1, 2});
  const auto results = Compiled(graph, device).run({x});
  EXPECT_TRUE(identical(results[1], results[0]) && identical(results[2], x) && identical(results[3], constant));
  EXPECT_NE(results[1].data(), results[0].data());
  EXPECT_NE(results[2].data(), x.data());
  EXPECT_NE(results[3].data(), constant.data());
}

TEST(Compile, RefusesWhatTheDeviceObjectsToInsideBodiesToo) {
  FakeDevice device;
  device.lacks = {"Add"};
  for (const char* node : {"thrice", "shift"}) {
    EXPECT_TRUE(refuses([&] { Compiled(branching({2}), device); }, Error::Kind::unsupported, node));
  }
}

class CompiledState : public ::testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(HeldByTheDeviceOrNot, CompiledState, ::testing::Bool());

TEST_P(CompiledState, LastsThroughEveryShape) {
  FakeDevice device(GetParam());
  const Compiled plan(accumulator(Dim::unknown()), device);
  for (int64_t step = 1; step <= 80; ++step) {
    const Tensor y = plan.run({ones(1 + step % 40), position(0)})[0];
    ASSERT_TRUE(close(y, floats({1}, {2 * static_cast<float>(step)})));
  }
  EXPECT_TRUE(close(plan.state.get(0), floats({1}, {80})));
}

TEST_P(CompiledState, CanBeSetAndSurvivesAFailure) {
  FakeDevice device(GetParam());
  Compiled plan(accumulator(2), device);
  plan.state.set(0, floats({1}, {10}));
  EXPECT_TRUE(close(plan.run({ones(2), position(1)})[0], floats({1}, {22})));
  EXPECT_THROW(plan.run({ones(2), position(2)}), Error);
  EXPECT_TRUE(close(plan.run({ones(2), position(1)})[0], floats({1}, {24})));
  plan.state.reset(0);
  EXPECT_TRUE(close(plan.run({ones(2), position(1)})[0], floats({1}, {2})));
}

TEST_P(CompiledState, RefusesANextValueOfAnotherShape) {
  Graph graph = sieve(3, 1);
  const ValueId last = graph.add_state("last", floats({2}, {0, 0}));
  graph.write_state(last, graph.outputs()[0].value);
  FakeDevice device(GetParam());
  const Compiled plan(graph, device);
  plan.run({floats({3}, {4, 0, 6})});
  EXPECT_TRUE(refuses([&] { plan.run({ones(3)}); }, Error::Kind::invalid_model, "state 'last' is f32[2]"));
  EXPECT_TRUE(close(plan.state.get(0), floats({2}, {3, 5})));
}

}  // namespace
}  // namespace brink::testing
