// One request over many shapes: its results, and what it allocates.
#include "api/allocations.h"
#include "api/models.h"
#include "graph/evaluate.h"
#include "ops/indexing/range.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"
#include "support/sample_graphs.h"

namespace brink::testing {
namespace {

using Arithmetic = ops::Binary::Function;
using Feed = std::vector<Tensor>;

constexpr int64_t kHeads = 4;
constexpr int64_t kHeadSize = 8;
constexpr int64_t kModelWidth = kHeads * kHeadSize;
constexpr size_t kDecoderLayers = 2;

/// With the size arithmetic, causal mask and cache of an exported language model.
Graph cached_decoder() {
  Graph graph;
  Builder b(graph);
  Random random(1);
  const auto dense = [&](ValueId x) {
    return b.emit(ops::MatMul{}, {x, b.constant(random.floats({kModelWidth, kModelWidth}, -0.2F, 0.2F))});
  };
  const ValueId tokens = graph.add_input("tokens", {ElementType::i64, {1, Dim::symbol("new")}});
  ValueIds pasts;
  for (size_t i = 0; i < 2 * kDecoderLayers; ++i) {
    pasts.push_back(
        graph.add_input(format("past{}", i), {ElementType::f32, {1, kHeads, Dim::symbol("past"), kHeadSize}}));
  }
  const ValueId length = ops::size_of_axis(b, tokens, 1);
  const ValueId before = ops::squeeze(b, ops::size_of_axis(b, pasts[0], 2), {0});
  const ValueId total = ops::add(b, before, ops::squeeze(b, length, {0}));
  const ValueId one = ops::scalar(b, ElementType::i64, 1);
  const ValueId positions = b.emit(ops::Range{}, {before, total, one});
  const ValueId all = b.emit(ops::Range{}, {ops::scalar(b, ElementType::i64, 0), total, one});
  const ValueId mask = ops::where(b, ops::binary(b, Arithmetic::greater, all, ops::unsqueeze(b, positions, {1})),
                                  ops::scalar(b, ElementType::f32, -1e9), ops::scalar(b, ElementType::f32, 0));
  const auto sizes = [&](const Ints& last) {
    return ops::concat(b, {ops::integers(b, {1}), length, ops::integers(b, last)}, 0);
  };
  const auto heads = [&](ValueId x) {
    return ops::transpose(b, ops::reshape(b, dense(x), sizes({kHeads, kHeadSize})), {0, 2, 1, 3});
  };

  ValueId x = ops::add(b, ops::gather(b, b.constant(random.floats({50, kModelWidth})), tokens),
                       ops::gather(b, b.constant(random.floats({400, kModelWidth})), positions));
  for (size_t layer = 0; layer < kDecoderLayers; ++layer) {
    const ValueId normed = b.emit(ops::LayerNorm{}, {x});
    const ValueId keys = ops::concat(b, {pasts[2 * layer], heads(normed)}, 2);
    const ValueId values = ops::concat(b, {pasts[2 * layer + 1], heads(normed)}, 2);
    const ValueId scores =
        ops::add(b, b.emit(ops::MatMul{}, {heads(normed), ops::transpose(b, keys, {0, 1, 3, 2})}), mask);
    const ValueId mixed = b.emit(ops::MatMul{}, {b.emit(ops::Softmax{}, {scores}), values});
    x = ops::add(b, x, dense(ops::reshape(b, ops::transpose(b, mixed, {0, 2, 1, 3}), sizes({-1}))));
    graph.add_output(format("keys{}", layer), keys);
    graph.add_output(format("values{}", layer), values);
  }
  graph.add_output("y", x);
  return graph;
}

Feed decoder_feed(Random& random, int64_t tokens, int64_t past) {
  Feed feed{converted(random.floats({1, tokens}, 0, 49), ElementType::i64)};
  for (size_t i = 0; i < 2 * kDecoderLayers; ++i) feed.push_back(random.floats({1, kHeads, past, kHeadSize}));
  return feed;
}

Graph small_u_net() {
  Graph graph;
  Builder b(graph);
  Random random(2);
  const auto conv = [&](ValueId x, int64_t inputs, int64_t outputs, int64_t groups = 1) {
    ops::Window window = ops::Window::of({3, 3});
    window.pads_before = window.pads_after = {1, 1};
    const ValueId y = b.emit(ops::Conv{window, groups},
                             {x, b.constant(random.floats({outputs, inputs / groups, 3, 3}, -0.2F, 0.2F))});
    return ops::unary(b, ops::Unary::Function::relu, y);
  };
  const ValueId top =
      conv(graph.add_input("x", {ElementType::f32, {Dim::symbol("N"), 3, Dim::symbol("H"), Dim::symbol("W")}}), 3, 16);
  ops::Window halving = ops::Window::of({2, 2});
  halving.strides = {2, 2};
  const ValueId pooled = b.emit(ops::MaxPool{halving}, {top});
  const ValueId bottom = ops::add(b, conv(conv(pooled, 16, 16, 16), 16, 16), pooled);
  const ValueId up = b.emit(ops::Resize{ops::Resize::Mode::linear}, {bottom, {}, {}, ops::shape_of(b, top)});
  graph.add_output("y", conv(ops::concat(b, {top, up}, 1), 32, 2));
  return graph;
}

/// Appends x[i] * x to what it carries, for each row i, and stacks the sums of what it has so far.
Graph growing_loop() {
  Graph body;
  Builder inner(body);
  const ValueId i =
      inner.emit(ops::Reshape{}, {body.add_input("i", {ElementType::i64, {}}), ops::integers(inner, {1})});
  body.add_output("more", body.add_input("go", {ElementType::boolean, {}}));
  const ValueId so_far = body.add_input("so far", {ElementType::f32, Shape::unknown(2)});
  const ValueId rows = body.add_input("rows", {ElementType::f32, Shape::unknown(2)});
  const ValueId row = inner.emit(ops::Slice{}, {rows, i, ops::add(inner, i, ops::integers(inner, {1}))});
  const ValueId next = ops::concat(inner, {so_far, ops::mul(inner, row, rows)}, 0);
  body.add_output("next", next);
  body.add_output("sums", ops::reduce(inner, ops::Reduce::Function::sum, next, {0}, false));

  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {Dim::symbol("rows"), Dim::symbol("columns")}});
  const ValueId count = ops::squeeze(b, ops::size_of_axis(b, x, 0), {0});
  const ValueIds results = b.emit_all(ops::Loop{std::make_shared<const Graph>(body), 1}, {count, {}, x, x});
  graph.add_output("all", results[0]);
  graph.add_output("sums", results[1]);
  return graph;
}

Graph sequence_lstm() {
  Graph graph;
  Builder b(graph);
  Random random(3);
  const ValueId x = graph.add_input("x", {ElementType::f32, {Dim::symbol("T"), Dim::symbol("N"), 5}});
  const ValueIds results = b.emit_all(ops::Recurrent{.hidden_size = 6}, {x, b.constant(random.floats({1, 24, 5})),
                                                                         b.constant(random.floats({1, 24, 6}))});
  graph.add_output("y", results[0]);
  graph.add_output("last", results[1]);
  return graph;
}

/// Runs `largest` and then each of `others` on one request, and compares all with the operators' definitions. Returns
/// what the others allocated. Nobody keeps the outputs, so even those can use the same memory.
int64_t allocations_after(const Graph& graph, const Feed& largest, const std::vector<Feed>& others, int threads = 1) {
  Request request = model_of(graph).compile("CPU", {.threads = threads}).create_request();
  const auto run_and_count = [&](const Feed& feed) {
    const int64_t count = allocations_in([&] {
      for (size_t i = 0; i < feed.size(); ++i) request.set_input(i, feed[i]);
      request.infer();
    });
    const std::vector<Tensor> expected = evaluate(graph, feed);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(close(request.output(i), expected[i], 1e-4)) << to_string(feed[0]);
    return count;
  };
  EXPECT_GT(run_and_count(largest), 0);
  int64_t total = 0;
  for (const Feed& feed : others) total += run_and_count(feed);
  return total;
}

TEST(OpenShapes, ADecoderAllocatesNothingAfterItsLargestShape) {
  Random random(1);
  std::vector<Feed> others;
  for (int64_t past = 1; past < 40; ++past) others.push_back(decoder_feed(random, 1, past));
  for (int i = 0; i < 30; ++i) others.push_back(decoder_feed(random, random.integer(1, 150), random.integer(1, 150)));
  others.push_back(decoder_feed(random, 7, 0));
  EXPECT_EQ(allocations_after(cached_decoder(), decoder_feed(random, 150, 150), others), 0);
}

Request decoder_with_state() {
  const Model model =
      model_of(cached_decoder())
          .with_state({{"past0", "keys0"}, {"past1", "values0"}, {"past2", "keys1"}, {"past3", "values1"}});
  return model.compile("CPU", {.threads = 1}).create_request();
}

TEST(OpenShapes, ATokenThatIsAppendedToAStateAllocatesNothing) {
  Random random(1);
  Request request = decoder_with_state();
  Request beam = decoder_with_state();
  run(request, {decoder_feed(random, 150, 0)[0]});
  beam.copy_state_from(request);
  request.set_input(0, decoder_feed(random, 1, 0)[0]);
  request.infer();
  EXPECT_EQ(allocations_in([&] {
              for (int token = 0; token < 200; ++token) request.infer();
            }),
            0);
  EXPECT_EQ(request.state_length(), 351);
  EXPECT_EQ(beam.state_length("past0"), 150);
}

TEST(OpenShapes, AStateThatGrowsIsAsItWasIfMemoryRunsOut) {
  Random random(1);
  const Tensor earlier = random.floats({1, kHeads, 5, kHeadSize});
  const Tensor tokens = decoder_feed(random, 3, 0)[0];
  const std::vector<Tensor> expected = evaluate(cached_decoder(), Feed{tokens, earlier, earlier, earlier, earlier});
  Request request = decoder_with_state();
  for (const char* name : {"past0", "past1", "past2", "past3"}) request.set_state(name, earlier);
  request.set_input(0, tokens);
  // Each attempt keeps some of what it got, so starting over from one allocation reaches more of them.
  for (int64_t attempt = 0; with_failing_allocation(attempt % 7 + attempt / 7,
                                                    [&] {
                                                      try {
                                                        request.infer();
                                                      } catch (const std::exception&) {
                                                        EXPECT_TRUE(identical(request.state("past1"), earlier));
                                                      }
                                                    }) &&
                            request.state_length() == 5;) {
    ++attempt;
  }
  EXPECT_TRUE(close(request.output(0), expected.back(), 1e-4));
  EXPECT_TRUE(close(request.state("past3"), expected[3], 1e-4));
}

TEST(OpenShapes, AUNetAllocatesNothingAfterItsLargestShape) {
  for (const int threads : {1, 3}) {
    Random random(2);
    std::vector<Feed> others;
    for (int i = 0; i < 12; ++i)
      others.push_back({random.floats({random.integer(1, 2), 3, random.integer(2, 40), random.integer(2, 40)})});
    EXPECT_EQ(allocations_after(small_u_net(), {random.floats({2, 3, 80, 80})}, others, threads), 0);
  }
}

TEST(OpenShapes, ALoopWithATensorThatGrowsAllocatesNothingAfterItsLargestShape) {
  Random random(3);
  std::vector<Feed> others;
  for (int i = 0; i < 20; ++i) others.push_back({random.floats({random.integer(1, 8), random.integer(1, 9)})});
  EXPECT_EQ(allocations_after(growing_loop(), {random.floats({9, 9})}, others), 0);
}

TEST(OpenShapes, BranchesAndRecurrentLayersAllocateNothingAfterTheirLargestShape) {
  Random random(4);
  std::vector<Feed> sequences;
  std::vector<Feed> choices;
  for (int i = 0; i < 20; ++i) {
    sequences.push_back({random.floats({random.integer(1, 30), random.integer(1, 4), 5})});
    choices.push_back({random.floats({random.integer(1, 99)}), flag(true)});
  }
  EXPECT_EQ(allocations_after(sequence_lstm(), {random.floats({30, 4, 5})}, sequences), 0);
  EXPECT_EQ(allocations_after(branching({Dim::symbol("N")}), {random.floats({99}), flag(true)}, choices), 0);
}

TEST(OpenShapes, EmptyInputsGiveWhatTheOperatorsDefine) {
  Random random(5);
  allocations_after(sequence_lstm(), {random.floats({3, 2, 5})},
                    {{random.floats({0, 2, 5})}, {random.floats({2, 0, 5})}});
  allocations_after(growing_loop(), {random.floats({2, 3})}, {{random.floats({0, 3})}, {random.floats({2, 0})}});

  Graph graph;
  Builder b(graph);
  ops::Window window = ops::Window::of({3, 3});
  window.pads_before = window.pads_after = {2, 2};
  const ValueId x = graph.add_input("x", {ElementType::f32, {1, 16, Dim::unknown(), Dim::unknown()}});
  graph.add_output(
      "y", b.emit(ops::Conv{window}, {x, b.constant(random.floats({16, 16, 3, 3})), b.constant(random.floats({16}))}));
  const ValueId rows = graph.add_input("rows", {ElementType::f32, Shape::unknown(2)});
  const ValueId columns = graph.add_input("columns", {ElementType::f32, {Dim::unknown(), 3}});
  graph.add_output("z", ops::add(b, b.emit(ops::MatMul{}, {rows, columns}), b.constant(random.floats({3}))));
  allocations_after(graph, {random.floats({1, 16, 4, 4}), random.floats({2, 5}), random.floats({5, 3})},
                    {{random.floats({1, 16, 0, 9}), random.floats({2, 0}), random.floats({0, 3})}});
}

TEST(OpenShapes, AnAddendMayTurnOutToBeBroadcast) {
  Graph graph;
  Builder b(graph);
  Random random(6);
  const ValueId x = graph.add_input("x", {ElementType::f32, {Dim::unknown(), 4}});
  const ValueId other = graph.add_input("other", {ElementType::f32, {Dim::unknown(), 3}});
  const ValueId product =
      ops::add(b, b.emit(ops::MatMul{}, {x, b.constant(random.floats({4, 3}))}), b.constant(random.floats({3})));
  graph.add_output("y", ops::unary(b, ops::Unary::Function::relu, ops::add(b, product, other)));
  std::vector<Feed> others;
  for (const auto& [rows, added] : {std::pair{5, 1}, {1, 5}, {4, 4}, {1, 0}, {0, 1}}) {
    others.push_back({random.floats({rows, 4}), random.floats({added, 3})});
  }
  allocations_after(graph, {random.floats({5, 4}), random.floats({5, 3})}, others);
}

TEST(OpenShapes, SizesThatDoNotFitAreRefusedAndLeaveTheRequestWhole) {
  const Graph graph = cached_decoder();
  Request request = model_of(graph).compile("CPU").create_request();
  Random random(7);
  const Feed good = decoder_feed(random, 2, 5);
  Feed bad = good;
  bad[2] = random.floats({1, kHeads, 6, kHeadSize});
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(close(run(request, good), evaluate(graph, good)[0], 1e-4));
    EXPECT_TRUE(refuses([&] { run(request, bad); }, kInvalid, "'past1' as f32[1,4,6,8]"));
    request.release_memory();
  }
}

}  // namespace
}  // namespace brink::testing
