// What a request relies on when it binds operators to new sizes: static shapes, with no allocation.
#include <cmath>

#include "ops/bound_inputs.h"
#include "ops/elementwise/assertion.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/range.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/indexing/unique.h"
#include "ops/layers/attention.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/layers/rotary_embedding.h"
#include "ops/layers/tree_ensemble.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/composite.h"
#include "ops/quantized/dynamic.h"
#include "ops/quantized/lookup.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"
#include "ops/reduction/ctc_beam_search.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/determinant.h"
#include "ops/reduction/dft.h"
#include "ops/reduction/mel_weight_matrix.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/detection_output.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/non_max_suppression.h"
#include "ops/vision/resize.h"
#include "ops/vision/roi_align.h"
#include "support/tensors.h"

namespace brink::testing {
namespace {

using namespace ops;

Tensor blank(const Ints& shape, ElementType type = ElementType::f32) { return {type, shape}; }
Tensor indices(const Ints& shape) { return blank(shape, ElementType::i64); }
Tensor one_integer(int64_t value) { return from_integers(ElementType::i32, {}, Ints{value}); }
Tensor one_real(float value) { return floats({}, {value}); }

Window same_window() {
  Window window = Window::of({3, 3});
  window.strides = {2, 2};
  window.padding = Window::Padding::same_upper;
  return window;
}

Quantized quantized_product() {
  return {.op = MatMul{}, .inputs = {per_tensor(1), per_tensor(1)}, .output = per_tensor(1, 3), .to = ElementType::u8};
}

/// Every operator whose sizes do not depend on data. Some have a rank too high for Dims to hold within itself.
std::vector<Call> calls_of_every_operator() {
  const Tensor x = blank({2, 4, 6, 6});
  const Tensor deep = blank({2, 1, 3, 1, 2, 2, 5});
  const Tensor channels = blank({4});
  const Tensor bytes = blank({2, 4, 6, 6}, ElementType::u8);
  const auto list = integer_list;
  return {
      {Assertion{"no"}, {x, one_real(1)}},
      {Binary{}, {x, blank({4, 1, 1})}},
      {Binary{}, {blank({5}), deep}},
      {Cast{ElementType::i32}, {x}},
      {Unary{}, {deep}},
      {Where{}, {blank({6}, ElementType::boolean), x, one_real(0)}},
      {Gather{1}, {x, indices({3, 2})}},
      {GatherElements{2}, {x, indices({2, 4, 1, 6})}},
      {GatherND{1}, {x, indices({2, 5, 2})}},
      {ScatterElements{1}, {x, indices({2, 1, 6, 6}), blank({2, 1, 6, 6})}},
      {ScatterND{}, {x, indices({3, 2}), blank({3, 6, 6})}},
      {Range{}, {one_integer(9), one_integer(-4), one_integer(-2)}},
      {Range{}, {one_real(0), one_real(3), one_real(0.25F)}},
      {TopK{}, {x, list({2})}},
      {Conv{same_window(), 2}, {x, blank({4, 2, 3, 3}), channels}},
      {ConvTranspose{same_window()}, {x, blank({4, 2, 3, 3})}},
      {MatMul{true}, {x, blank({4, 5, 6})}},
      {MatMul{}, {deep, blank({5})}},
      {MaxPool{same_window(), MaxPool::Indices::row_major}, {x}},
      {AveragePool{Window::of({2, 2})}, {x}},
      {BatchNorm{}, {x, channels, channels, channels, channels}},
      {LayerNorm{}, {x, blank({6}), blank({6})}},
      {RmsNorm{}, {x, blank({6})}},
      {RotaryEmbedding{}, {x, blank({6, 4}), blank({6, 4})}},
      {Attention{.group = 2, .crops_masks = true}, {x, blank({2, 2, 5, 6}), blank({2, 2, 5, 3}), blank({6, 7})}},
      {GroupNorm{2}, {x, channels, channels}},
      {LocalResponseNorm{3}, {x}},
      {Recurrent{.hidden_size = 2}, {blank({5, 1, 3}), blank({1, 8, 3}), blank({1, 8, 2}), blank({1, 16})}},
      {Concat{-1}, {x, x, x, x, x, x, x, x}},
      {Split{1, 3}, {x, list({1, 2, 1})}},
      {Split{2, 2}, {x}},
      {DepthToSpace{2}, {x}},
      {SpaceToDepth{2}, {x}},
      {Expand{}, {channels, list({3, 1, 2, 2, 1})}},
      {Tile{}, {x, list({1, 2, 1, 2})}},
      {Pad{Pad::Mode::reflect}, {x, list({0, 0, 1, -1, 0, 0, 1, 2})}},
      {Identity{}, {x}},
      {Reshape{true}, {x, list({0, -1, 3})}},
      {Flatten{2}, {x}},
      {Squeeze{}, {deep}},
      {Squeeze{}, {deep, list({3})}},
      {Unsqueeze{}, {x, list({-1, 0, 2})}},
      {ShapeOf{}, {deep}},
      {Slice{}, {deep, list({-1, 1}), list({INT64_MIN, INT64_MAX}), list({6, 2}), list({-2, 1})}},
      {Slice{}, {x, list({1}), list({2})}},
      {Transpose{{6, 5, 4, 3, 2, 1, 0}}, {deep}},
      {Composite{}, {x, blank({6})}},
      {DynamicQuantize{}, {deep}},
      {IntegerProduct{MatMul{}},
       {bytes, blank({6, 3}, ElementType::i8), blank({}, ElementType::u8), blank({3}, ElementType::i8)}},
      {DynamicProduct{Conv{same_window()}}, {x, blank({4, 4, 3, 3}, ElementType::i8), {}, {}, {}, channels, channels}},
      {Lookup{}, {bytes, blank({256}, ElementType::i8)}},
      {QuantizeLinear{}, {x, filled(ElementType::f32, {4}, 1), blank({4}, ElementType::u8)}},
      {DequantizeLinear{}, {bytes, one_real(1)}},
      {quantized_product(), {bytes, blank({6, 3}, ElementType::i8), blank({3})}},
      {quantized_product().around(Reduce{}), {bytes}},
      {CumSum{}, {x, one_integer(2)}},
      {Determinant{}, {x}},
      {TreeEnsemble(Forest{.roots = {~0}, .leaf_starts = {0, 0}}), {blank({2, 3})}},
      {CtcBeamSearch{}, {blank({3, 2, 4}), integer_list({3, 1})}},
      {Dft{.one_sided = true}, {blank({1, 6, 1}), one_integer(8)}},
      {MelWeightMatrix{}, {one_integer(3), one_integer(16), one_integer(8000), one_real(0), one_real(4000)}},
      {Reduce{.keep_dims = false}, {deep, list({2, -1})}},
      {ArgReduce{.axis = 1}, {x}},
      {Softmax{}, {x}},
      {DetectionOutput{}, {blank({1, 8}), blank({1, 6}), blank({1, 2, 8})}},
      {GridSample{}, {x, blank({2, 3, 3, 2})}},
      {RoiAlign{2, 2}, {x, blank({3, 4}), indices({3})}},
      {Resize{Resize::Mode::linear}, {x, {}, floats({4}, {1, 1, 0.7F, 2})}},
      {Resize{.axes = {2, 3}, .aspect_ratio = Resize::AspectRatio::not_larger}, {x, {}, {}, list({9, 12})}},
  };
}

TEST(Binding, ShapesAreStaticAndAllocateNothing) {
  for (const Call& call : calls_of_every_operator()) {
    SCOPED_TRACE(call.op.name());
    const BoundInputs bound(call);
    const Inputs in = bound.get();
    const std::vector<Tensor> results = call.op.evaluate(call.inputs);
    const Shapes shapes = call.op.shapes(in);
    ASSERT_EQ(shapes.size(), results.size());
    for (size_t i = 0; i < shapes.size(); ++i) EXPECT_TRUE(shapes[i] == results[i].shape()) << to_string(shapes[i]);
    EXPECT_FALSE(call.op.has_data_dependent_size());
    EXPECT_EQ(allocations_when_warm([&] { call.op.flops(in, call.op.shapes(in)).value(); }), 0);
  }
}

TEST(Binding, ThreeOperatorsHaveSizesThatDependOnData) {
  for (const Call& call : std::vector<Call>{{NonZero{}, {blank({3})}},
                                            {Unique{}, {blank({3})}},
                                            {NonMaxSuppression{}, {blank({1, 3, 4}), blank({1, 1, 3})}}}) {
    EXPECT_TRUE(call.op.has_data_dependent_size());
    EXPECT_FALSE(call.op.shapes(BoundInputs(call).get())[0].is_static());
  }
}

TEST(Binding, WhatKernelsAskForAllocatesNothing) {
  const Tensor x = blank({2, 1, 3, 1, 2, 2, 5, 1, 1});
  const BoundInputs sliced({Slice{}, {x, integer_list({1}), integer_list({9}), integer_list({6})}});
  const BoundInputs reduced({Reduce{}, {x, converted(integer_list({-3, 0}), ElementType::i32)}});
  const Quantized product = quantized_product();
  const ConvTranspose transposed{same_window()};
  const Shape picture{1, 3, 8, 9};
  const auto ask = [&] {
    EXPECT_TRUE(Slice::ranges(sliced.get())->at(6).count == 4);
    EXPECT_TRUE(Reduce::reduced_axes(reduced.get())->at(6));
    EXPECT_TRUE(reduced.get().integers(1) == Ints({-3, 0}));
    EXPECT_TRUE(reduced.get().dims(1) == Dims({-3, 0}));
    EXPECT_TRUE(real_at(reduced.get()[1], 0) == -3);
    EXPECT_TRUE(transposed.window.with_given_pads(picture)->pads_before == Ints({0, 1}));
    EXPECT_TRUE(transposed.window.output_sizes(picture) == Dims({4, 5}));
    EXPECT_TRUE(transposed.with_given_pads().pads_after == Ints({1, 1}));
    EXPECT_TRUE(product.range() == std::pair(0.0, 255.0));
  };
  EXPECT_EQ(allocations_when_warm(ask), 0);
}

TEST(Binding, LevelsAreTheEndsOfEachType) {
  const auto ends = [](ElementType type) { return std::pair(lowest_level(type), highest_level(type)); };
  EXPECT_EQ(ends(ElementType::boolean), std::pair(0.0, 1.0));
  EXPECT_EQ(ends(ElementType::i8), std::pair(-128.0, 127.0));
  EXPECT_EQ(ends(ElementType::u16), std::pair(0.0, 65535.0));
  EXPECT_EQ(ends(ElementType::i32), std::pair(-0x1p31, 0x1p31 - 1));
  EXPECT_EQ(ends(ElementType::i64), std::pair(-0x1p63, 0x1p63));
  EXPECT_EQ(ends(ElementType::u64), std::pair(0.0, 0x1p64));
  EXPECT_EQ(ends(ElementType::f16), std::pair(-HUGE_VAL, HUGE_VAL));
}

TEST(Binding, ResizeVisitsItsTapsWithoutAllocating) {
  // Shrinking ten times with antialiasing widens the triangle to 20 taps, of which 5 fall off each end.
  const Resize resize{.mode = Resize::Mode::linear, .antialias = true};
  const BoundInputs bound({resize, {blank({30}), {}, {}, integer_list({3})}});
  Ints counts;
  const auto visit = [&] {
    counts.clear();
    resize.for_each_output(bound.get(), 0,
                           [&](std::span<const Resize::Tap> taps) { counts.push_back(std::ssize(taps)); });
  };
  EXPECT_EQ(allocations_when_warm(visit), 0);
  EXPECT_EQ(counts, Ints({15, 20, 15}));
}

TEST(Binding, AResultCannotBeTakenFromAnEmptyTensor) {
  const Tensor empty = blank({2, 0});
  for (const Call& call : std::vector<Call>{{Gather{1}, {empty, indices({1})}},
                                            {GatherElements{1}, {empty, indices({2, 1})}},
                                            {GatherND{}, {empty, indices({1, 2})}},
                                            {ArgReduce{.axis = 1}, {empty}},
                                            {Pad{Pad::Mode::edge}, {empty, integer_list({0, 1, 0, 1})}},
                                            {Pad{Pad::Mode::wrap}, {blank({2}), integer_list({-2, 3})}},
                                            {Resize{}, {empty, {}, {}, integer_list({2, 2})}},
                                            {RoiAlign{}, {blank({0, 1, 2, 2}), blank({1, 4}), indices({1})}}}) {
    EXPECT_TRUE(refuses([&] { call.op.shapes(BoundInputs(call).get()); }, Error::Kind::invalid_model, "empty"))
        << call.op.name();
  }
  // An empty result takes nothing.
  for (const Call& call : std::vector<Call>{{Gather{0}, {empty, indices({3})}},
                                            {Gather{1}, {empty, indices({0})}},
                                            {ArgReduce{.axis = 1}, {blank({0, 0})}},
                                            {Pad{Pad::Mode::edge}, {empty, integer_list({1, 0, 1, 0})}}}) {
    EXPECT_EQ(call.op.evaluate(call.inputs)[0].size(), 0) << call.op.name();
  }
}

TEST(Attributes, LeaveOutDefaults) {
  Window window = Window::of({3, 3});
  EXPECT_EQ(Op(Conv{window}).attributes(), "kernel=[3,3]");
  window.strides = {2, 2};
  window.pads_before = window.pads_after = {1, 1};
  EXPECT_EQ(Op(Conv{window, 32}).attributes(), "kernel=[3,3] strides=[2,2] pads=[1,1,1,1] groups=32");
  EXPECT_EQ(Op(MaxPool{same_window()}).attributes(), "kernel=[3,3] strides=[2,2] pads=same_upper");
  EXPECT_EQ(Op(Concat{1}).attributes(), "axis=1");
  EXPECT_EQ(Op(Softmax{}).attributes(), "");
  EXPECT_EQ(Op(Where{}).attributes(), "");
  EXPECT_EQ(Op(Unary{Unary::Function::clip, -HUGE_VALF, 6}).attributes(), "max=6");
  EXPECT_EQ(Op(Resize{.mode = Resize::Mode::cubic, .antialias = true}).attributes(), "mode=cubic antialias");
  EXPECT_EQ(Op(quantized_product().around(MatMul{true})).attributes(),
            "op=MatMul transpose_b to=u8 scale=1 zero_point=3");
}

}  // namespace
}  // namespace brink::testing
