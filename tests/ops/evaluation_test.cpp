// What the ONNX node tests leave out: the ends of integer types, brink's own attributes, and damaged models.
#include "base/numbers.h"
#include "graph/builder.h"
#include "graph/operators/opaque.h"
#include "ops/elementwise/binary.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/range.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/reduce.h"
#include "ops/vision/resize.h"
#include "support/tensors.h"

namespace brink::testing {
namespace {

using namespace ops;
using Pair = Binary::Function;

Tensor run(const Op& op, const std::vector<Tensor>& inputs) { return op.evaluate(inputs)[0]; }
Tensor list(const Ints& values) { return integer_list(values); }
Tensor zeros(Ints shape) { return {ElementType::f32, std::move(shape)}; }

::testing::AssertionResult is_invalid(const Op& op, const std::vector<Tensor>& inputs, const std::string& text) {
  return refuses([&] { op.evaluate(inputs); }, Error::Kind::invalid_model, text);
}

TEST(Evaluation, IntegersAreExactAtTheEndsOfTheirRange) {
  const auto apply = [](Pair f, const Ints& a, const Ints& b) {
    return to_integers(run(Binary{f}, {list(a), list(b)}));
  };
  EXPECT_EQ(apply(Pair::add, {INT64_MAX - 1, INT64_MAX}, {1}), (Ints{INT64_MAX, INT64_MIN}));
  EXPECT_EQ(apply(Pair::div, {-7, INT64_MIN}, {2, -1}), (Ints{-3, INT64_MIN}));
  EXPECT_EQ(apply(Pair::mod, {-7, 7, INT64_MIN}, {2, -2, -1}), (Ints{1, -1, 0}));
  EXPECT_EQ(apply(Pair::pow, {3, -1, 2}, {39, -3, -1}), (Ints{4052555153018976267, -1, 0}));
  EXPECT_EQ(apply(Pair::shift_left, {1, 1}, {62, 64}), (Ints{int64_t{1} << 62, 0}));

  const Tensor large = Tensor::of<std::uint64_t>({3}, {UINT64_MAX - 1, UINT64_MAX, 5});
  EXPECT_EQ(run(Reduce{Reduce::Function::max}, {large}).values<std::uint64_t>()[0], UINT64_MAX);
  EXPECT_EQ(to_integers(run(ArgReduce{}, {large})), Ints{1});
}

TEST(Evaluation, PadsMirrorMoreThanOnceAndCropFirst) {
  const auto pad = [](Pad::Mode mode, const Ints& pads) {
    return to_integers(run(Pad{mode}, {list({1, 2, 3}), list(pads)}));
  };
  EXPECT_EQ(pad(Pad::Mode::reflect, {3, 1}), (Ints{2, 3, 2, 1, 2, 3, 2}));
  EXPECT_EQ(pad(Pad::Mode::symmetric, {2, 4}), (Ints{2, 1, 1, 2, 3, 3, 2, 1, 1}));
  EXPECT_EQ(pad(Pad::Mode::wrap, {-1, 3}), (Ints{2, 3, 2, 3, 2}));
}

TEST(Evaluation, GatherPairsBatchAxes) {
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(close(run(Gather{1, 1}, {x, list({2, 0, -1, 1}).reshaped({2, 2})}), floats({2, 2}, {3, 1, 6, 5})));
}

TEST(Evaluation, ANegativePadExtendsATransposedConvolution) {
  Window window = Window::of({2});
  window.strides = {2};
  window.pads_before = {1};
  window.pads_after = {-1};
  const Tensor y =
      run(ConvTranspose{window}, {floats({1, 1, 2}, {1, 2}), floats({1, 1, 2}, {3, 4}), floats({1}, {10})});
  EXPECT_TRUE(close(y, floats({1, 1, 4}, {14, 16, 18, 10})));
}

TEST(Evaluation, MatMulAgreesWithItsDefinitionAcrossBlocks) {
  Random random(5);
  const Tensor a = random.floats({2, 37, 5});
  const Tensor b = random.floats({5, 3});
  Tensor expected = zeros({2, 37, 3});
  for (int64_t i = 0; i < expected.size(); ++i) {
    for (int64_t k = 0; k < 5; ++k)
      expected.values<float>()[i] += a.values<float>()[i / 3 * 5 + k] * b.values<float>()[k * 3 + i % 3];
  }
  EXPECT_TRUE(close(run(MatMul{}, {a, b}), expected));
  EXPECT_TRUE(close(run(MatMul{true}, {a, run(Transpose{{1, 0}}, {b})}), expected));
}

TEST(Evaluation, SpaceToDepthUndoesDepthToSpace) {
  const Tensor x = Random(6).floats({2, 8, 3, 5});
  for (const BlockOrder order : {BlockOrder::blocks_first, BlockOrder::depth_first}) {
    EXPECT_TRUE(identical(run(SpaceToDepth{2, order}, {run(DepthToSpace{2, order}, {x})}), x));
  }
}

TEST(Refusals, BadIndicesAndDivisors) {
  EXPECT_TRUE(is_invalid(Gather{}, {zeros({3}), list({3})}, "index 3 is outside an axis of size 3"));
  EXPECT_TRUE(is_invalid(GatherND{}, {zeros({3}), list({0, 0})}, "do not fit"));
  EXPECT_TRUE(is_invalid(GatherElements{1}, {zeros({1, 3}), list({0, 0}).reshaped({2, 1})}, "reach outside"));
  EXPECT_TRUE(is_invalid(ScatterND{}, {zeros({3}), list({-4}), zeros({})}, "index -4"));
  EXPECT_TRUE(is_invalid(Binary{Pair::div}, {list({1}), list({0})}, "divided by zero"));
  EXPECT_TRUE(is_invalid(Slice{}, {zeros({3}), list({0}), list({1}), list({0}), list({0})}, "step 0"));
  EXPECT_TRUE(is_invalid(Range{}, {zeros({}), floats({}, {1}), zeros({})}, "steps of 0"));
  EXPECT_TRUE(is_invalid(TopK{}, {zeros({3}), list({4})}, "k is 4"));
}

TEST(Refusals, ShapesAndAttributesThatDoNotFit) {
  Window window = Window::of({3});
  EXPECT_TRUE(is_invalid(Conv{window}, {zeros({1, 3, 5}), zeros({4, 2, 3})}, "has 3 channels"));
  EXPECT_TRUE(is_invalid(Conv{window, 0}, {zeros({1, 2, 5}), zeros({4, 2, 3})}, "0 groups"));
  EXPECT_TRUE(is_invalid(MaxPool{window}, {zeros({1, 1, 2})}, "too small"));
  window.strides = {0};
  EXPECT_TRUE(is_invalid(MaxPool{window}, {zeros({1, 1, 5})}, "strides"));
  EXPECT_TRUE(is_invalid(Reshape{}, {zeros({7}), list({2, -1})}, "cannot be reshaped"));
  EXPECT_TRUE(is_invalid(Reshape{}, {zeros({4}), list({-1, -1})}, "not a shape"));
  EXPECT_TRUE(is_invalid(Transpose{{0, 0}}, {zeros({2, 2})}, "not a permutation"));
  EXPECT_TRUE(is_invalid(Concat{0}, {zeros({1, 2}), zeros({1, 3})}, "cannot be joined"));
  EXPECT_TRUE(is_invalid(Split{0, 2}, {zeros({3}), list({4, -1})}, "shape [-1]"));
  EXPECT_TRUE(is_invalid(Binary{}, {zeros({1}), list({1})}, "one element type"));
  EXPECT_TRUE(is_invalid(Binary{}, {zeros({1})}, "input 1 is missing"));
  EXPECT_TRUE(is_invalid(Resize{}, {zeros({2}), {}, floats({1}, {-1})}, "not positive"));
  EXPECT_TRUE(is_invalid(Pad{Pad::Mode::edge}, {zeros({0}), list({1, 0})}, "empty axis"));
}

TEST(Refusals, OneMessageListsEveryUnsupportedNode) {
  Graph graph;
  const ValueId x = graph.add_input("x", {});
  graph.add_node(Opaque{"Warp", "no such operator", {{}}}, {x}, {{"a", "Warp"}});
  graph.add_node(Opaque{"Warp", "no such operator", {{}}}, {x}, {{"b", "Warp"}});
  graph.add_node(Opaque{"Relu", "", {{}}, true}, {x}, {{"c", "Relu"}});
  EXPECT_TRUE(refuses([&] { refuse(unsupported_nodes(graph)); }, Error::Kind::unsupported,
                      "2 nodes are not supported:\n  Warp (nodes 'a', 'b'): no such operator\n  hint:"));
}

}  // namespace
}  // namespace brink::testing
