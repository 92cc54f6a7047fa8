#include <thread>

#include "allocations.h"
#include "api/model_access.h"
#include "base/numbers.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "models.h"
#include "ops/indexing/range.h"
#include "ops/layers/conv.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "stream_support.h"

namespace brink::testing {
namespace {

constexpr auto kBadArgument = Error::Kind::invalid_argument;

/// A graph whose input "x" is [1, 1, frames].
struct Signal {
  Graph graph;
  Builder b{graph, {{"layer", "Test"}}};
  ValueId x;

  explicit Signal(const Dim& frames = Dim::symbol("T", 1)) : x(input("x", frames)) {}
  ValueId input(const std::string& name, const Dim& frames) {
    return graph.add_input(name, {ElementType::f32, Shape{1, 1, frames}});
  }
  /// Adds `taps` frames and a bias.
  ValueId sum(ValueId of, int64_t taps, int64_t before, int64_t after, float bias = 0, int64_t stride = 1) {
    ops::Window window = ops::Window::of({taps});
    window.pads_before = {before};
    window.pads_after = {after};
    window.strides = {stride};
    return b.emit(ops::Conv{window},
                  {of, b.constant(filled(ElementType::f32, {1, 1, taps}, 1)), b.constant(floats({1}, {bias}))});
  }
  ValueId pad(ops::Pad::Mode mode, int64_t before, int64_t after) {
    return b.emit(ops::Pad{mode}, {x, ops::integers(b, {0, 0, before, 0, 0, after})});
  }
  StreamingModel streaming(ValueId y, int64_t chunk = 1) {
    graph.add_output("y", y);
    return {model_of(graph), {.axes = {{"", 2}}, .chunk = chunk}};
  }
};

Tensor signal(const std::vector<float>& values) { return floats({1, 1, std::ssize(values)}, values); }
Stream stream_of(const StreamingModel& form) { return {form, form.model().compile("CPU", {.threads = 1})}; }

std::vector<std::string> operators_of(const StreamingModel& form) {
  std::vector<std::string> names;
  for (const Node& node : ModelAccess::graph(form.model()).nodes()) names.emplace_back(node.op.name());
  return names;
}

TEST(Stream, GivesWhatIsReadyAndTheRestAtTheEnd) {
  Signal s;
  const StreamingModel form = s.streaming(s.sum(s.x, 3, 1, 1), 2);
  EXPECT_EQ(form.info().outputs[0].delay, 1);
  EXPECT_EQ(form.model().metadata().at("brink.delay"), R"({"y":1})");
  Stream stream = stream_of(form);
  EXPECT_TRUE(close(stream.push(signal({1}))[0], signal({})));
  EXPECT_TRUE(close(stream.push(signal({2, 3}))[0], signal({3})));
  EXPECT_TRUE(close(stream.push(signal({4, 5}))[0], signal({6, 9})));
  EXPECT_TRUE(close(stream.flush()[0], signal({12, 9})));
}

TEST(Stream, TheNextLayerDoesNotTakeStartUpForPadding) {
  Signal s;
  Stream stream = stream_of(s.streaming(s.sum(s.sum(s.x, 3, 1, 1, 1), 3, 1, 1)));
  EXPECT_TRUE(close(stream.push(signal({0, 0, 0, 0}))[0], signal({2, 3})));
  EXPECT_TRUE(close(stream.flush()[0], signal({3, 2})));
}

TEST(Stream, RubbishThatIsNotANumberStaysOut) {
  Signal s;
  // The slots before the start and after the end hold 0 / 0.
  const ValueId late = s.sum(s.x, 2, 0, 0);
  Stream stream = stream_of(s.streaming(s.sum(ops::div(s.b, late, late), 5, 2, 2), 4));
  EXPECT_TRUE(close(stream.push(signal({0, 1, 2, 0}))[0], signal({3})));
  EXPECT_TRUE(close(stream.flush()[0], signal({3, 3})));
}

TEST(Stream, CausalLayersNeedNoMaskAndShareOneHistory) {
  Signal s;
  const ValueId chomped = ops::slice(s.b, s.sum(s.x, 5, 4, 4), 2, 0, -4);
  const StreamingModel form =
      s.streaming(ops::add(s.b, s.sum(s.pad(ops::Pad::Mode::constant, 2, 0), 3, 0, 0), chomped));
  EXPECT_EQ(operators_of(form), (std::vector<std::string>{"Concat", "Slice", "Conv", "Slice", "Conv", "Add"}));
  ASSERT_EQ(form.model().states().size(), 1U);
  EXPECT_EQ(to_string(form.model().states()[0]), "f32[1,1,4]");
  EXPECT_EQ(form.info().latency, 0);
}

TEST(Stream, EdgePaddingIsCausalButReflectionLooksAhead) {
  for (const auto& [mode, delay] : {std::pair(ops::Pad::Mode::edge, 0), std::pair(ops::Pad::Mode::reflect, 2)}) {
    Signal s;
    EXPECT_EQ(s.streaming(s.sum(s.pad(mode, 2, 0), 3, 0, 0)).info().outputs[0].delay, delay);
  }
}

TEST(Stream, LatencyIsInFramesOfTheInput) {
  Signal s;
  const StreamInfo info = s.streaming(s.sum(s.sum(s.x, 4, 0, 0, 0, 4), 5, 2, 2), 8).info();
  EXPECT_EQ(info.outputs[0].frames, 2);
  EXPECT_EQ(info.outputs[0].delay, 2);
  EXPECT_EQ(info.latency, 8);
}

TEST(Stream, HoldsBackFramesThatTheEndMayYetTrim) {
  Signal s;
  Stream stream = stream_of(s.streaming(ops::slice(s.b, s.x, 2, 0, -2)));
  EXPECT_TRUE(close(stream.push(signal({1, 2, 3}))[0], signal({1})));
  EXPECT_TRUE(close(stream.flush()[0], signal({})));
}

TEST(Stream, FindsTheRatesOfItsInputsAndChecksTheirLengths) {
  Signal s;
  const ValueId slow = s.input("slow", Dim::symbol("S", 1));
  const StreamingModel form = s.streaming(s.sum(ops::add(s.b, s.sum(s.x, 2, 0, 0, 0, 2), slow), 3, 1, 1), 4);
  EXPECT_EQ(form.info().inputs[1].frames, 2);
  Stream stream = stream_of(form);
  Random random(1);
  const std::vector inputs{signal({1, 2, 3, 4, 5, 6, 7}), signal({10, 20, 30})};
  EXPECT_TRUE(close(run_stream(stream, form.info(), inputs, random, 3)[0], signal({40, 81, 68})));

  stream.reset();
  stream.push(std::vector{signal({1, 2}), signal({1, 2, 3})});
  EXPECT_TRUE(
      refuses([&] { stream.flush(); }, kBadArgument, "the 2 frames of input 'x' do not go with the 3 of 'slow'"));
}

TEST(Stream, KeepsAnInputThatDoesNotStream) {
  Signal s;
  const ValueId gain = s.input("gain", 1);
  s.graph.add_output("square", ops::mul(s.b, gain, gain));
  Stream stream = stream_of(s.streaming(ops::mul(s.b, s.x, gain)));
  EXPECT_TRUE(
      refuses([&] { stream.push(std::vector{signal({1}), Tensor()}); }, kBadArgument, "'gain' does not stream"));
  EXPECT_FALSE(stream.push(std::vector{signal({1}), signal({3})})[0]);
  EXPECT_TRUE(close(stream.push(std::vector{signal({2, 4}), Tensor()})[1], signal({6, 12})));
  EXPECT_TRUE(close(stream.flush()[0], signal({9})));
}

TEST(Stream, RefusesWhatDoesNotFitAndGoesOn) {
  Signal s;
  const StreamingModel form = s.streaming(s.pad(ops::Pad::Mode::reflect, 2, 0));
  Stream stream = stream_of(form);
  EXPECT_TRUE(refuses([&] { stream.push(floats({1, 2, 1}, {1, 2})); }, kBadArgument, "any size on axis 2"));
  stream.push(signal({1, 2}));
  EXPECT_TRUE(refuses([&] { stream.flush(); }, kBadArgument, "needs at least 3 frames, but has 2"));
  EXPECT_TRUE(close(stream.push(signal({3}))[0], signal({3})));
  EXPECT_TRUE(close(stream.flush()[0], signal({2, 1, 2, 3})));
  EXPECT_TRUE(refuses([&] { stream.push(signal({1})); }, kBadArgument, "has ended"));
  stream.reset();
  EXPECT_TRUE(close(stream.flush()[0], signal({})));
  EXPECT_TRUE(refuses([&] { Stream(form, model_of(s.graph).compile()); }, kBadArgument, "was given another"));
}

TEST(Stream, EndsWithItsTableOfPositions) {
  Signal s(4);
  Stream stream = stream_of(s.streaming(ops::add(s.b, s.x, s.b.constant(signal({1, 4, 9, 16}))), 3));
  EXPECT_TRUE(close(stream.push(signal({0, 0, 0, 0}))[0], signal({1, 4, 9})));
  EXPECT_TRUE(refuses([&] { stream.push(signal({0})); }, kBadArgument, "table of positions that ends after 4"));
  EXPECT_TRUE(close(stream.flush()[0], signal({16})));
}

TEST(Stream, RefusesToEndWhereSamePaddingWouldHaveLinedUpOtherwise) {
  Signal s;
  ops::Window window = ops::Window::of({3});
  window.strides = {2};
  window.padding = ops::Window::Padding::same_upper;
  const ValueId y = s.b.emit(ops::Conv{window}, {s.x, s.b.constant(signal({1, 1, 1}))});
  Stream stream = stream_of(s.streaming(y, 2));
  stream.push(signal({1, 2, 3}));
  EXPECT_TRUE(refuses([&] { stream.flush(); }, kBadArgument, "'x' is a multiple of 2, but it is 3"));
  EXPECT_TRUE(close(stream.push(signal({4}))[0], signal({6})));
  EXPECT_TRUE(close(stream.flush()[0], signal({7})));

  Stream told = stream_of({model_of(s.graph), {.axes = {{"", 2}}, .length = 3}});
  EXPECT_TRUE(close(told.push(signal({1, 2, 3}))[0], signal({3})));
  EXPECT_TRUE(close(told.flush()[0], signal({5})));
}

TEST(Stream, ABakedPositionHoldsItToTheExportedLength) {
  for (const auto& [start, end] : {std::pair<int64_t, int64_t>{0, 2}, {-2, INT64_MAX}, {3, INT64_MAX}}) {
    Signal s(4);
    const StreamingModel form = s.streaming(ops::slice(s.b, s.x, 2, start, end));
    Stream stream = stream_of(form);
    stream.push(signal({1, 2, 3}));
    EXPECT_TRUE(refuses([&] { stream.flush(); }, kBadArgument, "the 4 frames that it was exported with, and not 3"));
    EXPECT_TRUE(refuses([&] { stream.push(signal({4, 5})); }, kBadArgument, "may count from either end"));
    stream.push(signal({4}));
    stream.flush();
    EXPECT_TRUE(refuses([&] { StreamingModel(model_of(s.graph), {.axes = {{"", 2}}, .length = 9}); }, kBadArgument,
                        "and not 9"));
  }
}

TEST(Stream, AJoinSettlesWhatABakedPositionMeans) {
  Signal s(4);
  const StreamingModel form = s.streaming(ops::add(s.b, ops::slice(s.b, s.x, 2, 0, 3), s.sum(s.x, 2, 0, 0)));
  EXPECT_TRUE(form.info().assumptions.empty());
  EXPECT_TRUE(close(stream_of(form).push(signal({1, 2, 3, 4, 5, 6}))[0], signal({4, 7, 10, 13, 16})));
}

TEST(Stream, ASliceThatEndsPastTheExportedLengthStillEnds) {
  Signal s(4);
  Stream stream = stream_of(s.streaming(ops::slice(s.b, s.x, 2, 1, 5)));
  EXPECT_TRUE(close(stream.push(signal({1, 2, 3, 4, 5}))[0], signal({2, 3, 4, 5})));
  EXPECT_TRUE(refuses([&] { stream.push(signal({6})); }, kBadArgument, "takes a part that ends after 5"));
}

TEST(Stream, BothBoundsOfATailMayFollowTheLength) {
  Signal s;
  const auto before_end = [&](int64_t n) {
    return ops::sub(s.b, ops::size_of_axis(s.b, s.x, 2), ops::integers(s.b, {n}));
  };
  Stream stream =
      stream_of(s.streaming(s.b.emit(ops::Slice{}, {s.x, before_end(3), before_end(1), ops::integers(s.b, {2})})));
  EXPECT_TRUE(close(stream.push(signal({1, 2, 3, 4}))[0], floats({2, 1, 1, 2}, {1, 2, 2, 3})));
}

TEST(Stream, PositionsStayExactPastThirtyTwoBits) {
  Signal s;
  const ValueId frames = ops::squeeze(s.b, ops::size_of_axis(s.b, s.x, 2), {0});
  const auto number = [&](int value) { return ops::scalar(s.b, ElementType::i64, value); };
  Request request =
      s.streaming(s.b.emit(ops::Range{}, {number(0), frames, number(1)}), 2).model().compile().create_request();
  request.set_input(0, signal({0, 0}));
  request.set_state("brink.position", Tensor::of<std::int32_t>({1}, {(1 << 23) - 1}));
  request.set_state("brink.position_carry", Tensor::of<std::int32_t>({1}, {1023}));
  for (const int64_t first : {(int64_t{1} << 34) - 2, int64_t{1} << 34}) {
    request.infer();
    EXPECT_EQ(to_integers(request.output(0)), (Ints{first, first + 1}));
  }
}

TEST(Stream, TheStepCounterStopsOnceTheStartIsPast) {
  Signal s;
  Request request = s.streaming(s.sum(s.sum(s.x, 7, 3, 3), 3, 2, 0)).model().compile().create_request();
  request.set_input(0, signal({1}));
  for (int step = 0; step < 10; ++step) request.infer();
  EXPECT_EQ(to_integers(request.state("brink.step")), Ints{3});
}

TEST(Stream, ASnapshotNeedsNoCounters) {
  Signal s;
  Stream stream = stream_of(s.streaming(s.sum(s.sum(s.x, 3, 1, 1, 1), 3, 1, 1)));
  stream.push(signal({0, 0, 0}));
  auto snapshot = stream.snapshot();
  ASSERT_EQ(snapshot.erase("state/brink.step") + snapshot.erase("state/x.filler"), 2U);
  stream.restore(snapshot);
  EXPECT_TRUE(close(stream.push(signal({0}))[0], signal({3})));
  EXPECT_TRUE(close(stream.flush()[0], signal({3, 2})));
}

TEST(Stream, LeavesAResultThatTheCallerKeeps) {
  Signal s;
  Stream stream = stream_of(s.streaming(s.sum(s.x, 2, 1, 0)));
  const Tensor kept = stream.push(signal({1}))[0];
  EXPECT_TRUE(close(stream.push(signal({2}))[0], signal({3})));
  EXPECT_TRUE(close(kept, signal({1})));
}

TEST(Stream, ASteadyPushAllocatesNothing) {
  Signal s;
  const ValueId mirrored = s.sum(s.pad(ops::Pad::Mode::reflect, 1, 1), 3, 0, 0);
  Stream stream = stream_of(s.streaming(ops::add(s.b, s.sum(mirrored, 3, 1, 1), s.x), 2));
  const Tensor frames = signal({1, 2, 3, 4});
  stream.push(signal({1}));
  const auto push_some = [&] {
    for (int push = 0; push < 10; ++push) stream.push(frames);
  };
  push_some();
  EXPECT_EQ(allocations_in(push_some), 0);
}

TEST(StreamThreads, EachStreamGivesItsOwnSequence) {
  Signal s;
  const StreamingModel form = s.streaming(s.sum(s.sum(s.x, 3, 1, 1, 1), 4, 3, 0), 2);
  const CompiledModel compiled = form.model().compile("CPU", {.threads = 1});
  std::vector<std::thread> threads;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      Random random(seed);
      for (int sequence = 0; sequence < 25; ++sequence) {
        Stream stream(form, compiled);
        const std::vector inputs{random.floats({1, 1, random.integer(1, 30)})};
        EXPECT_TRUE(close(run_stream(stream, form.info(), inputs, random, 5)[0], evaluate(s.graph, inputs)[0]));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace brink::testing
