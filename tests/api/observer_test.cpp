#include <map>

#include "api/models.h"
#include "api/request_access.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::testing {
namespace {

/// Keeps what it sees, by name and iteration, and answers with the replacements that it is given.
struct Recorder final : Observer {
  Tensor see(const Observation& observation) override {
    const std::string name(observation.name);
    seen[observation.iterations.empty() ? name : format("{}{}", name, observation.iterations)] = observation.value;
    quantizations[name] = observation.quantization;
    return observation.can_replace ? replacements[name] : Tensor();
  }

  std::map<std::string, Tensor> seen;
  std::map<std::string, Tensor> replacements;
  std::map<std::string, std::shared_ptr<const Quantization>> quantizations;
};

ValueId with_name(Builder& b, const std::string& name, ValueId value) {
  b.graph().add_name(value, {name});
  return value;
}

/// y = -turned, turned = Transpose(relu), relu = Relu(sum), sum = x + x.
Graph turned_relu(const Shape& shape) {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, shape});
  const ValueId sum = with_name(b, "sum", ops::add(b, x, x));
  const ValueId relu = with_name(b, "relu", ops::unary(b, ops::Unary::Function::relu, sum));
  const ValueId turned = with_name(b, "turned", ops::transpose(b, relu, {1, 0}));
  graph.add_output("y", with_name(b, "y", ops::unary(b, ops::Unary::Function::neg, turned)));
  return graph;
}

class Observers : public OnEachDevice {
 protected:
  Request observed(Graph graph) {
    Request request = request_for(std::move(graph));
    RequestAccess::observe(request, &recorder);
    return request;
  }

  Recorder recorder;
};
INSTANTIATE_TEST_SUITE_P(Devices, Observers, kEachDevice);

TEST_P(Observers, SeeWhatSurvivesFusionInTheSourcesLayout) {
  Request request = observed(turned_relu({2, Dim::unknown()}));
  const Tensor y = run(request, {floats({2, 3}, {1, -2, 3, 4, 5, -6})});
  EXPECT_TRUE(close(y, floats({3, 2}, {-2, -8, 0, -10, -6, 0})));
  EXPECT_TRUE(close(recorder.seen.at("relu"), floats({2, 3}, {2, 0, 6, 8, 10, 0})));
  EXPECT_TRUE(close(recorder.seen.at("turned"), floats({3, 2}, {2, 8, 0, 10, 6, 0})));
  EXPECT_TRUE(close(recorder.seen.at("y"), y));
  EXPECT_EQ(recorder.seen.contains("sum"), std::string(GetParam()) == "REFERENCE");
}

TEST_P(Observers, ReplaceATensorForTheLaterSteps) {
  Request request = observed(turned_relu({2, 3}));
  recorder.replacements["turned"] = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  const Tensor x = floats({2, 3}, {1, 1, 1, 1, 1, 1});
  EXPECT_TRUE(close(run(request, {x}), floats({3, 2}, {-1, -2, -3, -4, -5, -6})));
  RequestAccess::observe(request, nullptr);
  EXPECT_TRUE(close(run(request, {x}), filled(ElementType::f32, {3, 2}, -2)));
}

TEST_P(Observers, NeverWriteToAnInput) {
  Graph graph;
  Builder b(graph);
  const ValueId part = with_name(b, "part", ops::slice(b, graph.add_input("x", {ElementType::f32, {3}}), 0, 1, 3));
  graph.add_output("y", ops::add(b, part, part));
  Request request = observed(std::move(graph));
  recorder.replacements["part"] = floats({2}, {7, 7});
  const Tensor x = floats({3}, {1, 2, 3});
  run(request, {x});
  EXPECT_TRUE(close(recorder.seen.at("part"), floats({2}, {2, 3})));
  EXPECT_TRUE(close(x, floats({3}, {1, 2, 3})));
}

TEST_P(Observers, SeeEachIterationOfALoop) {
  const Graph plain = powers();
  Graph body = *plain.nodes().back().op.as<ops::Loop>()->body;
  body.add_name(body.outputs().back().value, {"next"});
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {1}});
  const ValueId count = graph.add_input("count", {ElementType::i64, {}});
  const ops::Loop loop{std::make_shared<const Graph>(body), 1};
  graph.add_output("last", with_name(b, "last", b.emit(loop, {count, {}, x, b.constant(floats({1}, {3}))})));

  Request request = observed(std::move(graph));
  run(request, {floats({1}, {2}), filled(ElementType::i64, {}, 2)});
  EXPECT_TRUE(close(recorder.seen.at("next[0]"), floats({1}, {6})));
  EXPECT_TRUE(close(recorder.seen.at("next[1]"), floats({1}, {18})));
  EXPECT_TRUE(close(recorder.seen.at("last"), floats({1}, {18})));
}

TEST_P(Observers, LeaveTheStateMovingOn) {
  Request request = request_for(accumulator(1));
  run(request, {floats({1}, {2}), position(0)});
  RequestAccess::observe(request, &recorder);
  run(request, {floats({1}, {3}), position(0)});
  EXPECT_TRUE(close(request.state("total"), floats({1}, {5})));
}

TEST_P(Observers, AreToldWhatIntegersStandFor) {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {2}});
  const ValueIds inputs{x, ops::scalar(b, ElementType::f32, 0.5), ops::scalar(b, ElementType::u8, 10)};
  graph.add_output("y", with_name(b, "y", b.emit(ops::QuantizeLinear{}, inputs)));
  Request request = observed(std::move(graph));
  run(request, {floats({2}, {1, -2})});
  EXPECT_EQ(to_integers(recorder.seen.at("y")), (Ints{12, 6}));
  EXPECT_EQ(recorder.quantizations.at("y")->scales, std::vector<float>{0.5});
  EXPECT_EQ(recorder.quantizations.at("y")->zero_points, Ints{10});
}

}  // namespace
}  // namespace brink::testing
