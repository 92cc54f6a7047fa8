// Element-wise operators, lines, and movements.
#include <cmath>

#include "base/numbers.h"
#include "devices/gpu/gpu_trials.h"
#include "graph/operators/build.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/normalization.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"

namespace brink::testing {
namespace {

using UnaryFunction = ops::Unary::Function;
using BinaryFunction = ops::Binary::Function;

ValueId typed_input(Trial& t, const Ints& shape, ElementType type, float low, float high) {
  return t.input(shape, [&](const Ints& stored) { return converted(t.random.floats(stored, low, high), type); });
}

bool coin(Trial& t) { return t.random.chance(0.5F); }

TEST_P(Gpu, EveryFunctionOfOneNumber) {
  Trial t(1);
  const ValueId x = t.input({3, 21}, -3, 3);
  const ValueId edges = t.plain_input(floats({6}, {0, NAN, 0.5F, -1.5F, 80, -80}));
  for (int index = 0; index <= static_cast<int>(UnaryFunction::thresholded_relu); ++index) {
    for (const ValueId input : {x, edges})
      t.output(ops::unary(t, static_cast<UnaryFunction>(index), input, 0.7F, 1.5F));
  }
  t.output(ops::unary(t, UnaryFunction::is_nan, edges));
  t.output(ops::unary(t, UnaryFunction::is_inf, ops::unary(t, UnaryFunction::reciprocal, edges)));
  EXPECT_TRUE(agrees(t, 3e-6));
}

TEST_P(Gpu, EveryFunctionOfTwoNumbers) {
  for (int index = 0; index <= static_cast<int>(BinaryFunction::greater_or_equal); ++index) {
    trials(10, [&](Trial& t) {
      const auto function = static_cast<BinaryFunction>(index);
      const Ints shape = shape_with_long_axis(t);
      const ValueId y =
          ops::binary(t, function, t.input(fewer_elements(t, shape), -2, 2), t.parameter(fewer_elements(t, shape)));
      t.output(function <= BinaryFunction::prelu ? with_cheap_ending(t, y) : y);
    });
  }
}

TEST_P(Gpu, IntegersAreExact) {
  Trial t(1);
  for (const ElementType type : {ElementType::i8, ElementType::u8, ElementType::i16, ElementType::u16, ElementType::i32,
                                 ElementType::u32, ElementType::i64}) {
    const ValueId a = typed_input(t, {3, 7}, type, -300, 300);
    const ValueId b = t.plain_input(from_integers(type, {7}, Ints{1, 2, -1, 7, -5, 70, 3}));
    for (int index = 0; index <= static_cast<int>(BinaryFunction::shift_right); ++index) {
      const auto function = static_cast<BinaryFunction>(index);
      const bool is_logical = function >= BinaryFunction::logical_and && function <= BinaryFunction::logical_xor;
      if (function != BinaryFunction::pow && !is_logical) t.output(ops::binary(t, function, a, b));
    }
    for (const UnaryFunction function : {UnaryFunction::abs, UnaryFunction::neg, UnaryFunction::sign,
                                         UnaryFunction::relu, UnaryFunction::clip, UnaryFunction::bitwise_not}) {
      t.output(ops::unary(t, function, a, -20, 90));
    }
    const ValueId mask = ops::binary(t, BinaryFunction::less, a, b);
    for (const BinaryFunction function :
         {BinaryFunction::logical_and, BinaryFunction::logical_or, BinaryFunction::logical_xor}) {
      const ValueId other = ops::unary(t, UnaryFunction::logical_not, typed_input(t, {7}, ElementType::boolean, 0, 0));
      t.output(ops::where(t, ops::binary(t, function, mask, other), a, b));
    }
  }
  EXPECT_TRUE(agrees(t, 0));
}

TEST_P(Gpu, CastsBetweenAllTypes) {
  using enum ElementType;
  Trial t(1);
  const Tensor values = floats({8}, {0, 1.5F, -2.75F, 127.9F, 300.25F, -4097, 1e-3F, 60001});
  for (const ElementType from : {f32, f16, bf16, i8, i16, i32, i64, u8, u16, u32, boolean}) {
    const ValueId x = t.plain_input(converted(values, from));
    for (const ElementType to : {f32, f16, bf16, i8, i16, i32, i64, u8, u16, u32, boolean}) {
      t.graph().add_output(format("{} to {}", from, to), ops::cast(t, x, to));
    }
  }
  t.output(ops::cast(t, t.plain_input(floats({4}, {NAN, INFINITY, -INFINITY, 3e9F})), i64));
  EXPECT_TRUE(agrees(t, 0));
}

TEST_P(Gpu, QuantisesAndDequantises) {
  trials(
      20,
      [](Trial& t) {
        const ElementType type = t.random.pick({ElementType::u8, ElementType::i8, ElementType::i16});
        const Ints parameters = coin(t) ? Ints{} : Ints{5};
        const ValueId scale = t.weights(parameters, 0.01F, 0.1F);
        const ValueId zero = coin(t) ? t.constant(converted(t.random.floats(parameters, 0, 100), type)) : ValueId{};
        const ValueId stored = t.emit(ops::QuantizeLinear{.to = type}, {t.input({2, 5, 9}, -9, 9), scale, zero});
        t.output(stored);
        t.output(t.emit(ops::DequantizeLinear{}, {stored, scale, zero}));
      },
      1e-7);
}

TEST_P(Gpu, Reductions) {
  trials(100, [](Trial& t) {
    const Ints shape = shape_with_long_axis(t);
    Ints axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (coin(t)) axes.push_back(axis);
    }
    const auto function = static_cast<ops::Reduce::Function>(t.random.integer(0, 9));
    const bool multiplies = function == ops::Reduce::Function::prod;
    t.output(ops::reduce(t, function, t.input(shape, multiplies ? 0.99F : 2, multiplies ? 1.01F : 4), axes, coin(t)));
  });
}

TEST_P(Gpu, LinesAlongOneAxis) {
  trials(50, [](Trial& t) {
    const Ints shape = shape_with_long_axis(t);
    const int64_t axis = t.random.integer(0, std::ssize(shape) - 1);
    const ValueId with_ties = typed_input(t, shape, ElementType::i8, -5, 5);
    const ValueId x = t.input(shape, -20, 20);
    t.output(t.emit(ops::Softmax{axis, coin(t)}, {x}));
    t.output(t.emit(ops::CumSum{coin(t), coin(t)}, {x, ops::scalar(t, ElementType::i32, static_cast<double>(axis))}));
    t.output(t.emit(ops::ArgReduce{coin(t), axis, coin(t), coin(t)}, {coin(t) ? x : with_ties}));
    const ValueId count = ops::integers(t, {t.random.integer(1, std::min<int64_t>(shape[axis], 4))});
    for (const ValueId output :
         t.emit_all(ops::TopK{axis, coin(t)}, {ops::cast(t, with_ties, ElementType::f32), count})) {
      t.output(output);
    }
  });
}

TEST_P(Gpu, ExtremesPassOverNan) {
  trials(12, [](Trial& t) {
    Tensor x = t.random.floats({9, 6});
    for (float& value : x.values<float>())
      value = t.random.chance(0.5F) ? value : t.random.pick({NAN, NAN, INFINITY, -INFINITY});
    t.output(t.emit(ops::ArgReduce{coin(t), 1, coin(t), coin(t)}, {t.plain_input(x)}));
  });
}

TEST_P(Gpu, Normalisations) {
  trials(40, [](Trial& t) {
    Ints shape = shape_with_long_axis(t, 3);
    const int64_t groups = t.random.integer(1, 2);
    shape[1] *= groups;
    const ValueId x = t.input(shape, 2, 4);
    const auto perhaps = [&] { return coin(t) ? t.parameter(fewer_elements(t, {shape.back()})) : ValueId{}; };
    t.output(with_cheap_ending(t, t.emit(ops::LayerNorm{t.random.integer(-2, -1), 0.1F}, {x, perhaps(), perhaps()})));
    t.output(t.emit(ops::GroupNorm{coin(t) ? groups : shape[1], 0.1F},
                    {x, t.parameter({shape[1]}), t.parameter({shape[1]})}));
    t.output(t.emit(ops::LocalResponseNorm{t.random.integer(1, 6), 0.3F}, {x}));
  });
}

TEST_P(Gpu, ChainsOfViewsAndCopies) {
  trials(
      150,
      [](Trial& t) {
        const ElementType type = t.random.pick({ElementType::f32, ElementType::f32, ElementType::u8, ElementType::f64});
        ValueId x = typed_input(t, t.sizes(t.random.integer(1, 4), 4), type, 0, 200);
        for (int link = 0; link < 5 && product(t.shape(x).sizes()) < 600; ++link) {
          Ints shape = t.shape(x).sizes();
          const int64_t axis = t.random.integer(0, std::ssize(shape) - 1);
          const ValueId other = type == ElementType::f32 ? ops::unary(t, UnaryFunction::neg, x) : x;
          const int64_t kind = t.random.integer(0, 6);
          if (kind == 0) x = ops::concat(t, {other, x, other}, axis);
          if (kind == 1) x = t.emit(ops::Tile{}, {x, ops::integers(t, t.sizes(shape.size(), 2))});
          if (kind == 2) x = ops::reshape(t, x, permuted(shape, t.permutation(shape.size())));
          if (kind == 3) x = ops::transpose(t, other, t.permutation(shape.size()));
          if (kind == 4) x = ops::slice(t, x, axis, -1, INT64_MIN, -t.random.integer(1, 2));
          if (kind == 5 && shape[axis] > 1) x = t.emit_all(ops::Split{axis, 2}, {other}).back();
          shape.insert(shape.begin(), 2);
          if (kind == 6) x = t.emit(ops::Expand{}, {x, ops::integers(t, shape)});
          if (t.random.chance(0.2F)) t.output(x);
        }
        t.output(x);
      },
      0);
}

TEST_P(Gpu, LargeTransposesAndManyAxes) {
  Trial t(1);
  t.graph().add_output("turned", ops::transpose(t, t.plain_input(t.random.floats({2, 45, 3, 70})), {0, 3, 2, 1}));
  t.graph().add_output("reversed",
                       ops::transpose(t, t.plain_input(t.random.floats(Ints(8, 2))), {7, 6, 5, 4, 3, 2, 1, 0}));
  t.graph().add_output("empty", ops::slice(t, t.input({3, 4}), 0, 2, 2));
  EXPECT_TRUE(agrees(t, 0));
  EXPECT_EQ(ran("Reorder:transpose"), is_tiled());
}

TEST_P(Gpu, BlocksGathersAndScatters) {
  trials(
      30,
      [](Trial& t) {
        const auto order = coin(t) ? ops::BlockOrder::blocks_first : ops::BlockOrder::depth_first;
        const ValueId x = t.input({3, 8, 4, 6});
        t.output(t.emit(ops::DepthToSpace{2, order}, {x}));
        t.output(t.emit(ops::SpaceToDepth{2, order}, {x}));

        const auto indices = [&](const Ints& shape) {
          const ElementType type = coin(t) ? ElementType::i32 : ElementType::i64;
          return coin(t) ? typed_input(t, shape, type, -3.9F, 2.9F)
                         : t.constant(converted(t.random.floats(shape, -3.9F, 2.9F), type));
        };
        const int64_t axis = t.random.integer(1, 3);
        t.output(t.emit(ops::Gather{axis}, {x, indices(t.sizes(t.random.integer(0, 2), 2))}));
        t.output(t.emit(ops::Gather{axis, 1}, {ops::cast(t, x, ElementType::f16), indices({3, 2})}));
        t.output(t.emit(ops::GatherElements{axis}, {x, indices({2, 3, 4, 3})}));
        t.output(t.emit(ops::GatherND{coin(t) ? 1U : 0U}, {x, indices({3, 2, t.random.integer(1, 3)})}));
        t.output(t.emit(ops::ScatterElements{1}, {x, indices({3, 1, 4, 5}), t.input({3, 1, 4, 5})}));
        t.output(t.emit(ops::ScatterND{},
                        {x, t.plain_input(Tensor::of<int64_t>({2, 2}, {2, -1, 0, 3})), t.input({2, 4, 6})}));
      },
      0);
}

}  // namespace
}  // namespace brink::testing
