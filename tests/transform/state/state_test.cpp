#include "transform/state/state.h"

#include "graph/evaluate.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/concat.h"
#include "support/sample_graphs.h"

namespace brink::testing {
namespace {

constexpr auto kInvalid = Error::Kind::invalid_argument;

Graph paired(const Graph& graph, const std::vector<StatePair>& pairs) { return add_state(graph, pairs); }

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

/// The first output for each set of inputs in turn.
std::vector<Tensor> steps(const Graph& graph, const std::vector<std::vector<Tensor>>& inputs) {
  std::vector<Tensor> state;
  std::vector<Tensor> outputs;
  for (const State& each : graph.states()) state.push_back(each.initial);
  for (std::vector<Tensor> arguments : inputs) {
    arguments.insert(arguments.end(), state.begin(), state.end());
    const std::vector<Tensor> results = evaluate(graph, arguments);
    outputs.push_back(results.front());
    state.assign(results.end() - std::ssize(state), results.end());
  }
  return outputs;
}

std::vector<double> scalar_steps(const Graph& graph, const std::vector<float>& values) {
  std::vector<std::vector<Tensor>> inputs;
  for (const float value : values) inputs.push_back({floats({1, 1}, {value})});
  std::vector<double> outputs;
  for (const Tensor& output : steps(graph, inputs)) outputs.push_back(real_at(output, 0));
  return outputs;
}

/// twice = 2 * x, sum = twice + carry, and y = -sum.
Graph adder(const Shape& x_shape = {1, 1}, const Shape& carry_shape = {1, 1}) {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, x_shape});
  const ValueId twice = ops::add(b, x, x);
  graph.add_name(twice, {"twice"});
  const ValueId sum = ops::add(b, twice, graph.add_input("carry", {ElementType::f32, carry_shape}));
  graph.add_output("y", ops::unary(b, ops::Unary::Function::neg, sum));
  graph.add_output("sum", sum);
  return graph;
}

TEST(PairedState, TakesAnInputAndAnOutputOutOfTheSignature) {
  const Graph graph = paired(adder(), {{"carry:0", "sum:0"}});
  EXPECT_EQ(names_of(graph.inputs()), std::vector<std::string>{"x"});
  EXPECT_EQ(names_of(graph.outputs()), std::vector<std::string>{"y"});
  EXPECT_EQ(graph.states().at(0).name, "carry");
  EXPECT_EQ(scalar_steps(graph, {1, 2, 3}), (std::vector<double>{-2, -6, -12}));
}

TEST(PairedState, KeepsTheOutputsIfNoneWouldBeLeft) {
  const Graph graph = paired(adder(), {{"carry", "sum"}, {"twice", "y"}});
  EXPECT_EQ(names_of(graph.outputs()), (std::vector<std::string>{"y", "sum"}));
}

TEST(PairedState, TakesInnerTensors) {
  EXPECT_EQ(scalar_steps(paired(adder(), {{"carry", "twice"}}), {1, 2, 3}), (std::vector<double>{-2, -6, -10}));

  // x fed only what the state replaces, so `carry` is now the only input.
  const Graph graph = paired(adder(), {{"twice", "sum", "total"}});
  EXPECT_EQ(names_of(graph.inputs()), std::vector<std::string>{"carry"});
  EXPECT_EQ(graph.states().at(0).name, "total");
  EXPECT_EQ(scalar_steps(graph, {1, 2, 3}), (std::vector<double>{-1, -3, -6}));
}

TEST(PairedState, DelaysATensorThatIsPairedWithItself) {
  const Graph graph = paired(adder(), {{"twice", "twice"}, {"carry", "sum"}});
  EXPECT_EQ(scalar_steps(graph, {1, 2, 3}), (std::vector<double>{0, -2, -6}));
}

TEST(PairedState, StartsFromTheConstantThatItReplaces) {
  Graph graph = scaling({1, 1}, 1);
  Builder b(graph);
  const ValueId start = b.constant(floats({1, 1}, {5}));
  graph.add_name(start, {"start"});
  graph.add_output("sum", ops::add(b, graph.inputs()[0].value, start));
  EXPECT_TRUE(close(paired(graph, {{"start", "sum"}}).states().at(0).initial, floats({1, 1}, {5})));
}

TEST(PairedState, GivesAnOpenBatchTheSizeOfTheOtherInputsOrOne) {
  const auto shape_for = [](const Shape& x) {
    return paired(adder(x, {Dim::symbol("batch"), 3}), {{"carry", "sum"}}).states().at(0).initial.shape();
  };
  EXPECT_EQ(shape_for({Dim::symbol("batch"), 3}), (Ints{1, 3}));
  EXPECT_EQ(shape_for({4, 3}), (Ints{4, 3}));
}

TEST(PairedState, RefusesWhatCannotBeAState) {
  EXPECT_TRUE(refuses([] { paired(adder(), {{"cary", "sum"}}); }, kInvalid, "did you mean 'carry'"));
  EXPECT_TRUE(refuses([] { paired(adder(), {{"sum", "carry"}}); }, kInvalid, "carry=sum"));
  EXPECT_TRUE(refuses([] { paired(adder({4, 1}), {{"carry", "sum"}}); }, kInvalid, "which is f32[4,1]"));
  EXPECT_TRUE(refuses([] { paired(adder(), {{"carry", "sum"}, {"carry", "y"}}); }, kInvalid, "a state already"));
  EXPECT_TRUE(refuses([] { paired(adder(), {{"carry", "sum"}, {"x", "sum"}}); }, kInvalid, "paired with both"));
  EXPECT_TRUE(refuses([] { paired(adder({1}, Shape::unranked()), {{"carry", "sum"}}); }, kInvalid, "is unknown"));
}

TEST(PairedState, GrowsAlongTheAxisOfItsConcat) {
  Graph growing;
  Builder b(growing);
  const ValueId past = growing.add_input("past", {ElementType::f32, {Dim::unknown()}});
  growing.add_output("present", ops::concat(b, {past, growing.add_input("x", {ElementType::f32, {1}})}, 0));
  EXPECT_EQ(paired(growing, {{"past", "present"}}).states().at(0).growth_axis, 0U);
  EXPECT_TRUE(refuses([&] { paired(growing, {{"past", "present", "", 1}}); }, kInvalid, "has no axis 1"));
}

/// With `start`, the hidden value starts from it.
Graph recurrent(ops::Recurrent::Cell cell, const Tensor& start = {}) {
  const ops::Recurrent op{.cell = cell, .hidden_size = 4};
  Random random(7);
  Graph graph;
  Builder b(graph, {{"cell", std::string(op.name())}});
  const ValueId x = graph.add_input("x", {ElementType::f32, {Dim::symbol("T"), Dim::symbol("N"), 3}});
  const ValueId w = b.constant(random.floats({1, op.gates() * 4, 3}));
  const ValueId r = b.constant(random.floats({1, op.gates() * 4, 4}));
  graph.add_output("y", b.emit(op, {x, w, r, {}, {}, start ? b.constant(start) : ValueId{}}));
  return graph;
}

void expect_steps_equal_whole(const Graph& stepped, const Graph& whole) {
  Random random(3);
  const std::vector<Tensor> frames{random.floats({2, 1, 3}), random.floats({1, 1, 3}), random.floats({3, 1, 3})};
  const auto joined = [](const std::vector<Tensor>& parts) { return Op(ops::Concat{0}).evaluate(parts).front(); };
  EXPECT_TRUE(
      close(joined(steps(stepped, {{frames[0]}, {frames[1]}, {frames[2]}})), steps(whole, {{joined(frames)}})[0]));
}

TEST(RecurrentState, GoesOnWhereTheLastInferenceLeftOff) {
  using enum ops::Recurrent::Cell;
  for (const auto cell : {rnn, gru, lstm}) {
    const Graph graph = add_recurrent_state(recurrent(cell), true);
    ASSERT_EQ(graph.states().size(), cell == lstm ? 2 : 1);
    EXPECT_EQ(graph.states().back().name, cell == lstm ? "cell/variable_1" : "cell/variable_0");
    expect_steps_equal_whole(graph, recurrent(cell));
    EXPECT_EQ(add_recurrent_state(graph, true).states().size(), graph.states().size());
  }
}

TEST(RecurrentState, StartsFromZerosOrFromTheModelsOwnValue) {
  const Graph original = recurrent(ops::Recurrent::Cell::gru, Random(5).floats({1, 1, 4}));
  expect_steps_equal_whole(add_recurrent_state(original, false), original);
  expect_steps_equal_whole(add_recurrent_state(original, true), recurrent(ops::Recurrent::Cell::gru));
}

TEST(RecurrentState, KeepsWhatALoopCarries) {
  Graph graph = add_recurrent_state(powers(), true);
  EXPECT_EQ(graph.states().at(0).name, "loop/value/variable_2");
  EXPECT_EQ(names_of(graph.inputs()), std::vector<std::string>{"count"});
  const std::vector<Tensor> arguments{filled(ElementType::i64, {}, 2), floats({1}, {5})};
  EXPECT_TRUE(close(evaluate(graph, arguments).back(), floats({1}, {45})));
  EXPECT_TRUE(refuses([] { add_recurrent_state(powers(), false); }, Error::Kind::unsupported, "no constant"));
}

TEST(RecurrentState, RefusesAModelWithNothingToKeep) {
  EXPECT_TRUE(refuses([] { add_recurrent_state(adder(), true); }, kInvalid, "no LSTM, GRU, RNN or loop"));
}

}  // namespace
}  // namespace brink::testing
