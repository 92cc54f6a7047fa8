#include <algorithm>

#include "ops/movement/pad.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"
#include "transform/flip.h"
#include "transform/simplify/sketch.h"

namespace brink::testing {
namespace {

using namespace ops;

std::ptrdiff_t transposes_in(const Graph& graph) {
  return std::count_if(graph.nodes().begin(), graph.nodes().end(), [](const Node& n) { return n.op.is<Transpose>(); });
}

TEST(Transposes, MergeCancelOrBecomeReshapes) {
  Sketch s;
  const ValueId turned = transpose(s, s.input({2, 3, 4}), {1, 2, 0});
  EXPECT_EQ(s.simplified({transpose(s, turned, {1, 2, 0})}), "Transpose");
  EXPECT_EQ(s.simplified({s.relu(transpose(s, turned, {2, 0, 1}))}), "Relu");
  EXPECT_EQ(s.simplified({transpose(s, s.input({2, 1, 1, 4}), {0, 3, 1, 2})}), "Reshape");
}

TEST(Transposes, EndAtTheEdgesOfAChannelsLastNetwork) {
  for (const Dim& size : {Dim(6), Dim::symbol("size", 1)}) {
    Sketch s;
    const ValueId x = s.emit(Pad{}, {s.input({1, size, size, 3}), integers(s, {0, 1, 0, 0, 0, 1, 2, 0})});
    const ValueId skip = s.relu(add(s, s.conv_channels_last(x, 4), s.weights({4})));
    const ValueId block = s.relu(add(s, s.conv_channels_last(skip, 4), skip));
    const ValueId squeezed = reshape(s, reduce(s, Reduce::Function::mean, block, {1, 2}, false), Ints{1, 1, 1, 4});
    const ValueId excited = mul(s, block, s.conv_channels_last(squeezed, 4));
    const ValueId larger =
        s.emit(Resize{}, {concat(s, {excited, skip}, -1), {}, s.constant(floats({4}, {1, 2, 2, 1}))});
    EXPECT_EQ(s.simplified({s.conv_channels_last(larger, 2)}),
              "Transpose Conv Relu Conv Add Relu ReduceMean Unsqueeze Conv Mul Concat Resize Conv Transpose");
  }
}

TEST(Transposes, CancelAcrossTheUnitAxisOfAOneDimensionalConvolution) {
  Sketch s;
  const auto layer = [&](ValueId x) { return squeeze(s, s.conv_channels_last(unsqueeze(s, x, {1}), 4), {1}); };
  const ValueId first = s.relu(layer(s.input({1, Dim::symbol("T", 1), 3})));
  s.simplified({layer(add(s, layer(first), first))});
  EXPECT_EQ(transposes_in(s.result), 2) << to_string(s.result);
}

TEST(Transposes, LeaveNothingBetweenCausalOneDimensionalConvolutions) {
  for (const Dim& time : {Dim(6), Dim::symbol("T", 1)}) {
    Sketch s;
    const auto layer = [&](ValueId x) {
      const ValueId padded = s.emit(Pad{}, {x, integers(s, {0, 2, 0, 0, 0, 0})});
      const ValueId y = squeeze(s, s.conv_channels_last(unsqueeze(s, padded, {1}), 4), {1});
      return s.relu(mul(s, add(s, y, s.weights({4})), s.weights({4})));
    };
    EXPECT_EQ(s.simplified({layer(layer(s.input({1, time, 3})))}),
              "Transpose Unsqueeze Conv Relu Conv Relu Squeeze Transpose");
  }
}

TEST(Transposes, CancelAcrossAnOperatorThatOnlyItsMembersDescribe) {
  Sketch s;
  const ValueId flipped = s.emit(Flip{-1}, {s.conv_channels_last(s.input({1, 4, 4, 3}), 6)});
  EXPECT_EQ(s.simplified({s.conv_channels_last(flipped, 2)}), "Transpose Conv Flip Conv Transpose");
}

TEST(Transposes, AreNotMultipliedBySeveralReaders) {
  Sketch s;
  const ValueId head = s.conv_channels_last(s.input({1, 4, 4, 3}), 6);
  EXPECT_EQ(s.simplified({slice(s, head, 3, 0, 2), slice(s, head, 3, 2, 4), slice(s, head, 3, 4, 6)}),
            "Transpose Conv Transpose Slice Slice Slice");
}

TEST(Transposes, LeaveTheirNamesOnWhatTheyRead) {
  Sketch s;
  const ValueId inner = s.relu(s.conv_channels_last(s.input({1, 4, 5, 3}), 2));
  s.graph().add_name(inner, {"inner"});
  ASSERT_EQ(s.simplified({s.conv_channels_last(inner, 2)}), "Transpose Conv Relu Conv Transpose");
  const std::vector<SourceName>& names = s.result.value(s.result.nodes()[2].outputs[0]).names;
  ASSERT_EQ(names.size(), 1U);
  EXPECT_EQ(names[0].name, "inner");
  EXPECT_EQ(names[0].permutation, (Ints{0, 2, 3, 1}));
}

/// One more node on [3, 3, 3] tensors, or a few that come back to that shape.
ValueId random_step(Sketch& s, ValueId x, ValueId y) {
  const int64_t axis = s.random.integer(-3, 2);
  switch (s.random.integer(0, 15)) {
    case 0:
      return s.relu(x);
    case 1:
      return add(s, x, y);
    case 2:
      return mul(s, s.weights(s.random.pick<Ints>({{}, {3}, {3, 1}, {3, 1, 3}})), x);
    case 3:
      return slice(s, concat(s, {x, y}, axis), axis, 1, 6, 2);
    case 4:
      return s.emit_all(Split{axis, 2}, {concat(s, {x, y}, axis)})[1];
    case 5:
      return sub(s, y, reduce(s, Reduce::Function::max, x, {axis}, s.random.chance(0.5F)));
    case 6:
      return add(s, y, cast(s, s.emit(ArgReduce{true, axis, s.random.chance(0.5F)}, {x}), ElementType::f32));
    case 7:
      return s.emit(Softmax{axis}, {x});
    case 8:
      return s.emit(CumSum{}, {x, scalar(s, ElementType::i32, static_cast<double>(axis))});
    case 9:
      return s.emit(Pad{}, {x, integers(s, {1, 0, -1, -1, 0, 1})});
    case 10:
      return gather(s, s.emit(Tile{}, {x, integers(s, {1, 2, 1})}), integers(s, {5, 0, 1}), 1);
    case 11:
      return where(s, binary(s, Binary::Function::less, x, s.number(0.3)), y, x);
    case 12:
      return squeeze(s, transpose(s, unsqueeze(s, x, {1}), {3, 0, 1, 2}), {2});
    default:
      return transpose(s, x, s.random.pick<Ints>({{0, 2, 1}, {1, 2, 0}, {2, 0, 1}}));
  }
}

TEST(Transposes, NeverGrowInNumberOrChangeResultsInRandomGraphs) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Sketch s(seed);
    ValueIds values{s.input({3, 3, 3})};
    const auto recent = [&] { return values[std::max<int64_t>(std::ssize(values) - s.random.integer(1, 3), 0)]; };
    while (values.size() < 12) {
      const ValueId x = s.random.chance(0.7F) ? values.back() : recent();
      values.push_back(random_step(s, x, recent()));
    }
    s.simplified({values.back(), recent()});
    ASSERT_LE(transposes_in(s.result), transposes_in(s.graph())) << to_string(s.graph()) << to_string(s.result);
  }
}

}  // namespace
}  // namespace brink::testing
