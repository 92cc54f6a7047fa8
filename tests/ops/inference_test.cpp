// What is inferred from symbolic sizes must hold for every concrete size.
#include "base/numbers.h"
#include "base/text.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/operators/control_flow.h"
#include "ops/indexing/range.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/expand.h"
#include "ops/movement/reshape.h"
#include "ops/vision/resize.h"
#include "support/tensors.h"

namespace brink::testing {
namespace {

using namespace ops;
using Pair = Binary::Function;

/// A graph on one input, x [1, 2, T].
class Timed : public Builder {
 public:
  explicit Timed(int64_t least) : Builder(graph_), time(Dim::symbol("T", least)), least_(least) {
    x = graph_.add_input("x", {ElementType::f32, {1, 2, time}});
  }

  /// Runs the graph at several lengths, and compares with each size and element that was inferred for `y`.
  void expect_sound(ValueId y) const {
    Graph graph = graph_;
    graph.add_output("y", y);
    for (int64_t length = least_; length < least_ + 8; ++length) {
      const Tensor result = evaluate(graph, std::vector{Tensor(ElementType::f32, {1, 2, length})})[0];
      const auto expect = [&](const Dims& inferred, const Ints& actual) {
        ASSERT_EQ(inferred.size(), actual.size());
        for (size_t i = 0; i < actual.size(); ++i) {
          const Dim dim = inferred[i].substitute(time, length);
          EXPECT_FALSE(provably_different(dim, actual[i]))
              << format("{} is {} at T={}", inferred[i], actual[i], length);
        }
      };
      expect(shape(y).dims(), result.shape());
      if (const auto elements = fact(y).dims()) expect(*elements, to_integers(result));
    }
  }

  Dim time;
  ValueId x;

 private:
  Graph graph_;
  int64_t least_;
};

TEST(Inference, SlicesAreSoundAtEverySize) {
  const Ints bounds{INT64_MIN, -5, -1, 0, 1, 3, INT32_MAX, INT64_MAX};
  for (const int64_t least : {0, 1, 20}) {
    for (const int64_t start : bounds) {
      for (const int64_t end : bounds) {
        for (const int64_t step : Ints{INT64_MIN, -2, -1, 1, 3}) {
          SCOPED_TRACE(format("[{}:{}:{}]", start, end, step));
          Timed t(least);
          t.expect_sound(slice(t, t.x, 2, start, end, step));
        }
      }
    }
  }
}

TEST(Inference, SlicesAreExactOnceTheSizeIsLargeEnough) {
  Timed t(20);
  EXPECT_EQ(t.shape(slice(t, t.x, 2, 3, -2))[2], t.time - 5);
  EXPECT_EQ(t.shape(slice(t, t.x, 2, -4, INT64_MAX))[2], 4);
  EXPECT_EQ(t.shape(slice(t, t.x, 2, -1, INT64_MIN, -1))[2], t.time);
}

TEST(Inference, PoolSizesFollowOnnxsFormula) {
  Random random(3);
  for (int i = 0; i < 300; ++i) {
    Window window = Window::of({random.integer(1, 4)});
    window.strides = {random.integer(1, 4)};
    window.dilations = {random.integer(1, 2)};
    window.pads_before = {random.integer(0, window.kernel[0] - 1)};
    window.pads_after = {random.integer(0, window.kernel[0] - 1)};
    window.ceil_mode = random.chance(0.5F);
    const int64_t size = random.integer(7, 20);
    const int64_t room = size + window.pads_before[0] + window.pads_after[0] - window.span(0);
    int64_t expected = (window.ceil_mode ? ceil_div(room, window.strides[0]) : room / window.strides[0]) + 1;
    if ((expected - 1) * window.strides[0] >= size + window.pads_before[0]) --expected;
    Timed t(7);
    EXPECT_EQ(t.shape(t.emit(MaxPool{window}, {t.x}))[2].substitute(t.time, size), expected);
  }
}

TEST(Inference, ArithmeticOnSizesIsSound) {
  for (const Pair function : {Pair::add, Pair::sub, Pair::mul, Pair::div, Pair::mod, Pair::fmod, Pair::min, Pair::max,
                              Pair::equal, Pair::less, Pair::less_or_equal, Pair::greater, Pair::greater_or_equal}) {
    for (const int64_t least : {0, 9}) {
      Timed t(least);
      const ValueId shifted = sub(t, size_of_axis(t, t.x, 2), integers(t, {0, 4, 4, 0, 0}));
      t.expect_sound(binary(t, function, shifted, integers(t, {3, 3, -3, -2, 9})));
    }
  }
}

TEST(Inference, FollowsPyTorchsExpand) {
  Timed t(0);
  const ValueId sizes = concat(t, {integers(t, {-1}), size_of_axis(t, t.x, 2)}, 0);
  const ValueId ones = fill(t, scalar(t, ElementType::i64, 1), shape_of(t, sizes));
  const ValueId wanted = where(t, binary(t, Pair::equal, sizes, mul(t, ones, integers(t, {-1}))), ones, sizes);
  EXPECT_EQ(t.shape(t.emit(Expand{}, {t.constant(Tensor(ElementType::f32, {5, 1})), wanted})), (Shape{5, t.time}));
}

TEST(Inference, AReshapeSizeThatMayBeZeroIsNotTakenAtItsWord) {
  for (const int64_t least : {0, 1}) {
    Timed t(least);
    const ValueId sizes = concat(t, {size_of_axis(t, t.x, 2), integers(t, {-1})}, 0);
    const ValueId y = t.emit(Reshape{.zero_copies = true}, {t.x, sizes});
    t.expect_sound(y);
    EXPECT_EQ(t.shape(y) == (Shape{t.time, 2}), least == 1);
  }
}

TEST(Inference, ResizeAndRange) {
  Timed t(2);
  const auto resized = [&](float scale) { return t.emit(Resize{}, {t.x, {}, t.constant(floats({3}, {1, 1, scale}))}); };
  EXPECT_EQ(t.shape(resized(3))[2], t.time * 3);
  for (const float scale : {0.5F, 0.7F, 1.5F}) t.expect_sound(resized(scale));
  const ValueId range = t.emit(Range{}, {integers(t, {1}), size_of_axis(t, t.x, 2), integers(t, {2})});
  EXPECT_EQ(t.shape(range)[0], floor_div(t.time, Dim(2)));
  t.expect_sound(range);
}

TEST(Inference, ABranchThatCannotRunSaysNothing) {
  const auto body = [](bool squeezes) {
    Graph graph;
    Builder b(graph);
    const ValueId x = graph.add_input("x", {});
    graph.add_output("y", squeeze(b, x, squeezes ? Ints{-1} : Ints{}));
    return std::make_shared<const Graph>(std::move(graph));
  };
  const auto shape_for = [&](const Shape& shape) {
    Graph graph;
    const ValueIds inputs{graph.add_input("c", {ElementType::boolean, Shape()}),
                          graph.add_input("x", {.shape = shape})};
    return to_string(graph.shape(graph.add_node(If{body(true), body(false)}, inputs).outputs[0]));
  };
  EXPECT_EQ(shape_for({2, 3}), "[2,3]");
  EXPECT_EQ(shape_for({2, 1}), "[...]");
}

TEST(Inference, CarriedAxesAndFlops) {
  Timed t(1);
  const auto carried = [&](ValueId y, size_t axis) {
    const Node& node = *t.graph().producer(y);
    return node.op.carried_axis(t.graph().facts(node.inputs), 0, axis);
  };
  const auto zeros = [&](Ints shape) { return t.constant(Tensor(ElementType::f32, std::move(shape))); };
  EXPECT_EQ(carried(reshape(t, t.x, Ints{2, 1, -1, 1}), 2), 2U);
  EXPECT_EQ(carried(reshape(t, t.x, Ints{-1, 2}), 2), std::nullopt);
  EXPECT_EQ(carried(add(t, t.x, zeros({4, 3, 1, 1})), 0), 1U);
  EXPECT_EQ(carried(reduce(t, Reduce::Function::sum, t.x, {1}, false), 2), 1U);
  EXPECT_EQ(carried(t.emit(MatMul{}, {transpose(t, t.x, {0, 2, 1}), zeros({7, 1, 2, 5})}), 1), 2U);
  EXPECT_EQ(carried(t.emit(Conv{Window::of({1})}, {t.x, zeros({4, 2, 1})}), 2), 2U);

  const ValueId wide = t.emit(Conv{Window::of({3})}, {t.x, zeros({4, 2, 3})});
  EXPECT_EQ(carried(wide, 2), std::nullopt);
  const Node& conv = *t.graph().producer(wide);
  EXPECT_EQ(conv.op.flops(t.graph().facts(conv.inputs), {t.shape(wide)}), (t.time - 2) * 48);
}

}  // namespace
}  // namespace brink::testing
