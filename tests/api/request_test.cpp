#include "api/models.h"
#include "api/warm_allocations.h"
#include "graph/operators/opaque.h"

namespace brink::testing {
namespace {

class Requests : public OnEachDevice {};
INSTANTIATE_TEST_SUITE_P(Devices, Requests, kEachDevice);

TEST_P(Requests, ReadTheCallersMemoryAtEachInference) {
  Request request = request_for(scaling({2}, 3));
  float x[] = {1, 2};
  request.set_input("x:0", Tensor::wrap(ElementType::f32, {2}, x));
  request.infer();
  EXPECT_TRUE(close(request.output("y"), floats({2}, {3, 6})));
  x[1] = 5;
  request.infer();
  EXPECT_TRUE(close(request.outputs().at(0), floats({2}, {3, 15})));
}

TEST_P(Requests, NeverOverwriteAnOutputThatIsHeld) {
  std::vector<Tensor> held{floats({1}, {1})};
  {
    Request request = request_for(scaling({1}, 2));
    for (int i = 0; i < 5; ++i) held.push_back(run(request, {held.back()}));
  }
  for (size_t i = 0; i < held.size(); ++i) EXPECT_EQ(held[i].values<float>()[0], 1 << i);
}

TEST_P(Requests, RunBranchesLoopsAndDataDependentShapes) {
  Request branches = request_for(branching({Dim::unknown()}));
  EXPECT_TRUE(close(run(branches, {floats({2}, {1, 2}), flag(true)}), floats({2}, {-1, -3})));
  EXPECT_TRUE(close(run(branches, {floats({1}, {4}), flag(false)}), floats({1}, {-11})));
  Request loop = request_for(powers(), {.counters = true});
  EXPECT_TRUE(close(run(loop, {floats({1}, {2}), filled(ElementType::i64, {}, 3)}), floats({1}, {54})));
  Request sifted = request_for(sieve(3, 2));
  EXPECT_TRUE(close(run(sifted, {floats({3}, {1, 0, 7})}), floats({1}, {5})));
  EXPECT_TRUE(close(run(sifted, {floats({3}, {0, 0, 0})}), floats({0}, {})));
}

TEST_P(Requests, SayWhatInputWasExpected) {
  Request request = request_for(accumulator(Dim::symbol("T")));
  EXPECT_TRUE(refuses([&] { request.infer(); }, kInvalid,
                      "sample.onnx: no value was given for the inputs 'x' (f32[T]), 'at' (i64[1])"));
  EXPECT_TRUE(refuses([&] { request.set_input("att", position(0)); }, kInvalid, "did you mean 'at'"));
  EXPECT_TRUE(refuses([&] { request.set_input(2, position(0)); }, kInvalid, "there is no input 2"));
  EXPECT_TRUE(refuses([&] { request.set_input("x", position(0)); }, kInvalid, "must be f32[T], but is given i64[1]"));
  EXPECT_TRUE(refuses([&] { request.set_input("at", integer_list({0, 1})); }, kInvalid, "is given i64[2]"));
  EXPECT_TRUE(refuses([&] { request.set_input("x", floats({1, 1}, {0})); }, kInvalid, "is given f32[1,1]"));
  EXPECT_TRUE(refuses([&] { request.set_input("x", Tensor()); }, kInvalid, "is given no tensor"));
  EXPECT_TRUE(refuses([&] { request.output(0); }, kInvalid, "there are no outputs"));
  EXPECT_TRUE(refuses([&] { request.counters(); }, kInvalid, "CompileOptions::counters"));
}

TEST_P(Requests, BlameOpenSizesThatDoNotFitEachOther) {
  Graph graph;
  Builder b(graph, {{"join", "Add"}});
  const ValueId left = graph.add_input("left", {ElementType::f32, {Dim::unknown()}});
  graph.add_output("y", ops::add(b, left, graph.add_input("right", {ElementType::f32, {Dim::unknown()}})));
  Request request = request_for(graph);
  const Tensor two = floats({2}, {1, 2});
  EXPECT_TRUE(refuses([&] { run(request, {two, floats({3}, {1, 2, 3})}); }, kInvalid,
                      "sample.onnx: cannot run on 'left' as f32[2], 'right' as f32[3]: node 'join' (Add)"));
  EXPECT_TRUE(close(run(request, {two, two}), floats({2}, {2, 4})));
}

TEST_P(Requests, AreRefusedWithEveryUnsupportedNode) {
  Graph graph = scaling({2}, 3);
  for (const char* op : {"Frobnicate", "Twiddle"}) {
    const ops::Opaque opaque{op, "brink has no such operator", {{ElementType::f32, {2}}}};
    graph.add_output(op, Builder(graph, {{"odd", op}}).emit(opaque, {graph.inputs()[0].value}));
  }
  EXPECT_EQ(model_of(graph).unsupported(GetParam()).size(), 2);
  for (const char* text : {"sample.onnx: ", "Frobnicate", "Twiddle"}) {
    EXPECT_TRUE(refuses([&] { request_for(graph); }, Error::Kind::unsupported, text));
  }
}

std::map<std::string, Counter> by_name(const std::vector<Counter>& counters) {
  std::map<std::string, Counter> named;
  for (const Counter& counter : counters) named.emplace(counter.name, counter);
  return named;
}

TEST_P(Requests, CountOnlyTheBranchThatRan) {
  Request request = request_for(branching({2}), {.counters = true});
  EXPECT_TRUE(request.counters().empty());
  run(request, {floats({2}, {1, 2}), flag(false)});
  request.reset_counters();
  run(request, {floats({2}, {1, 2}), flag(true)});

  std::vector<std::string> names;
  for (const Counter& counter : request.counters()) {
    EXPECT_EQ(counter.device, GetParam());
    EXPECT_EQ(counter.time_us > 0, counter.runs > 0 && counter.op != "If");
    EXPECT_EQ(counter.status, counter.runs > 0 ? Counter::Status::executed : Counter::Status::fused);
    EXPECT_EQ(counter.fused_into, counter.runs > 0 ? "" : "choose");
    if (counter.runs > 0) names.push_back(counter.name);
  }
  EXPECT_EQ(names, (std::vector<std::string>{"negate", "choose", "scale", "shift"}));
}

TEST(Counters, AccountForEverySourceNode) {
  Graph graph;
  graph.info.source_nodes = {{"offset", "Neg"}, {"first", "Add"}, {"second", "Identity"}};
  Builder folded(graph, {graph.info.source_nodes[0]});
  Builder fused(graph, {graph.info.source_nodes[1], graph.info.source_nodes[2]});
  const ValueId offset = ops::unary(folded, ops::Unary::Function::neg, folded.constant(floats({2}, {1, 2})));
  graph.add_output("y", ops::add(fused, graph.add_input("x", {ElementType::f32, {2}}), offset));

  Request request = model_of(graph).compile("cpu", {.counters = true}).create_request();
  run(request, {floats({2}, {1, 2})});
  auto counters = by_name(request.counters());
  ASSERT_EQ(counters.size(), 3);
  EXPECT_EQ(to_string(counters["first"].status), "executed");
  EXPECT_EQ(counters["first"].origins, (std::vector<std::string>{"first", "second"}));
  EXPECT_EQ(counters["first"].precision, ElementType::f32);
  EXPECT_EQ(to_string(counters["second"].status), "fused");
  EXPECT_EQ(counters["second"].kernel, counters["first"].kernel);
  EXPECT_EQ(counters["second"].fused_into, "first");
  EXPECT_EQ(counters["second"].time_us, 0);
  EXPECT_EQ(to_string(counters["offset"].status), "folded");
}

TEST(WarmInference, AllocatesNothing) {
  const Tensor two = floats({2}, {1, 2});
  const Tensor three = floats({3}, {1, 2, 3});
  EXPECT_EQ(warm_allocations(model_of(scaling({2}, 3)), {{two}}), 0);
  EXPECT_EQ(warm_allocations(model_of(scaling({2}, 3)), {{two}}, true), 0);
  EXPECT_EQ(warm_allocations(model_of(scaling({Dim::unknown()}, 3)), {{two}, {three}}), 0);
  EXPECT_EQ(warm_allocations(model_of(accumulator(2)), {{two, position(1)}}), 0);
  EXPECT_EQ(warm_allocations(model_of(accumulator(Dim::unknown())), {{two, position(1)}, {three, position(2)}}), 0);
  EXPECT_EQ(warm_allocations(model_of(branching({2})), {{two, flag(true)}, {two, flag(false)}}), 0);
}

TEST(WarmInference, AllocatesNothingWhenAnOutputIsFedBack) {
  Request request = model_of(scaling({1}, 2)).compile().create_request();
  run(request, {floats({1}, {1})});
  const auto feed_back = [&] {
    for (int i = 0; i < 4; ++i) {
      request.set_input(0, request.output(0));
      request.infer();
    }
  };
  EXPECT_EQ(allocations_in(feed_back), 0);
  EXPECT_TRUE(close(request.output(0), floats({1}, {32})));
}

}  // namespace
}  // namespace brink::testing
