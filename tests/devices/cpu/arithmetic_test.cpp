#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "devices/cpu/harness.h"
#include "graph/operators/build.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink::testing {
namespace {

using Unary = ops::Unary::Function;
using Binary = ops::Binary::Function;

/// One axis is long enough for whole vectors.
Ints random_shape(Trial& t, size_t least_rank = 1) {
  Ints shape = t.sizes(t.random.integer(static_cast<int64_t>(least_rank), 4), 5);
  shape[t.random.integer(0, std::ssize(shape) - 1)] = t.random.chance(0.9F) ? t.channels() : 2500;
  return shape;
}

Ints broadcastable(Trial& t, Ints shape) {
  if (t.random.chance(0.4F)) return shape;
  for (int64_t& size : shape) size = t.random.chance(0.5F) ? 1 : size;
  shape.erase(shape.begin(), shape.begin() + t.random.integer(0, std::ssize(shape)));
  return shape;
}

TEST(CpuElementwise, Functions) {
  run_trials(
      150,
      [](Trial& t) {
        const auto function = static_cast<Unary>(t.random.integer(0, static_cast<int>(Unary::thresholded_relu)));
        t.output(ops::unary(t, function, t.input(random_shape(t), -4, 4), 0.7F, 1.5F));
      },
      2e-6);
}

TEST(CpuElementwise, LogarithmsOfPositiveNumbers) {
  run_trials(10, [](Trial& t) { t.output(ops::unary(t, Unary::log, t.input(random_shape(t), 1e-3F, 1e3F))); }, 2e-6);
}

TEST(CpuElementwise, Broadcasting) {
  run_trials(250, [](Trial& t) {
    const Ints shape = random_shape(t);
    const auto function =
        t.random.pick({Binary::add, Binary::sub, Binary::mul, Binary::div, Binary::min, Binary::max, Binary::prelu});
    const Ints other = broadcastable(t, shape);
    t.output(t.with_epilogue(ops::binary(t, function, t.input(broadcastable(t, shape)),
                                         t.random.chance(0.5F) ? t.weights(other) : t.input(other))));
  });
}

TEST(CpuElementwise, MasksAndIntegers) {
  run_trials(
      80,
      [](Trial& t) {
        const Ints shape = random_shape(t);
        const ElementType type = t.random.pick({ElementType::i8, ElementType::i32, ElementType::i64, ElementType::f64});
        const auto operand = [&] { return ops::cast(t, t.input(broadcastable(t, shape), -20, 20), type); };
        const ValueId x = ops::binary(t, t.random.pick({Binary::add, Binary::sub, Binary::mul}), operand(), operand());
        const ValueId less =
            ops::binary(t, t.random.pick({Binary::less, Binary::equal, Binary::greater_or_equal}), x, operand());
        const ValueId mask =
            ops::binary(t, t.random.pick({Binary::logical_and, Binary::logical_or, Binary::logical_xor}),
                        ops::unary(t, Unary::logical_not, less), ops::cast(t, operand(), ElementType::boolean));
        t.output(ops::where(t, mask, x, operand()));
        t.output(ops::where(t, mask, t.input(broadcastable(t, shape)), t.input(broadcastable(t, shape))));
      },
      0);
}

TEST(CpuElementwise, BytesBecomeFloats) {
  const std::string steps = run_trials(
      20,
      [](Trial& t) {
        t.output(ops::cast(t, t.plain_input(converted(t.random.floats(random_shape(t), 0, 256), ElementType::u8)),
                           ElementType::f32));
      },
      0);
  EXPECT_NE(steps.find("Cast:cast"), std::string::npos);
}

TEST(CpuElementwise, NanIsNotHidden) {
  Trial t(1);
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const ValueId x = t.plain_input(floats({1, 1, 6}, {1, nan, -2, 3, 4, -5}));
  for (const Unary function :
       {Unary::relu, Unary::clip, Unary::hard_swish, Unary::sigmoid, Unary::tanh, Unary::exp, Unary::gelu}) {
    t.output(ops::unary(t, function, x, 0, 6));
  }
  t.output(ops::binary(t, Binary::max, ops::scalar_like(t, x, 0.5), x));
  t.output(t.emit(ops::Softmax{}, {x}));
  EXPECT_TRUE(t.agrees());
}

TEST(CpuElementwise, HalfPrecisionModelsRunOnTheFloatKernels) {
  Trial t(1);
  const ValueId x = t.plain_input(converted(t.random.floats({3, 40}), ElementType::f16));
  t.graph().add_output(
      "y", ops::unary(t, Unary::tanh, ops::mul(t, x, t.constant(converted(t.random.floats({40}), ElementType::f16)))));
  // The reference rounds the product to 11 bits too.
  EXPECT_TRUE(t.agrees(2e-3));
  EXPECT_EQ(t.steps(),
            (std::vector<std::string>{"Cast:elementwise_scalar", "Mul:elementwise", "Cast:elementwise_scalar"}));
}

TEST(CpuReduction, AnyAxes) {
  using enum ops::Reduce::Function;
  run_trials(
      200,
      [](Trial& t) {
        const Ints shape = random_shape(t);
        Ints axes = first_integers(shape.size());
        erase_if(axes, [&](int64_t) { return t.random.chance(0.5F); });
        const auto function = t.random.pick({sum, mean, max, min, prod, l1, l2, sum_square});
        const float spread = function == prod ? 0.01F : 2;
        t.output(ops::reduce(t, function, t.input(shape, 1 - spread, 1 + spread), axes, t.random.chance(0.5F)));
      },
      2e-5);
}

TEST(CpuReduction, AlongOneAxis) {
  run_trials(150, [](Trial& t) {
    const Ints shape = random_shape(t);
    const int64_t axis = t.random.integer(0, std::ssize(shape) - 1);
    const auto flag = [&] { return t.random.chance(0.5F); };
    t.output(t.emit(ops::Softmax{axis, flag()}, {t.input(shape, -30, 30)}));
    t.output(
        t.emit(ops::ArgReduce{flag(), axis, flag(), flag()}, {ops::unary(t, Unary::round, t.input(shape, -3, 3))}));
    t.output(t.emit(ops::CumSum{flag(), flag()},
                    {t.input(shape), ops::scalar(t, ElementType::i64, static_cast<double>(axis))}));
  });
}

TEST(CpuReduction, Normalisations) {
  run_trials(100, [](Trial& t) {
    Ints shape = random_shape(t, 3);
    const int64_t axis = t.random.integer(0, std::ssize(shape) - 1);
    const auto parameter = [&] {
      return t.random.chance(0.8F) ? t.parameter(broadcastable(t, Ints(shape.begin() + axis, shape.end()))) : ValueId{};
    };
    t.output(t.emit(ops::LayerNorm{axis, 0.01F}, {t.input(shape, 1, 3), parameter(), parameter()}));
    const int64_t groups = t.random.integer(1, 3);
    shape[1] *= groups;
    t.output(t.emit(ops::GroupNorm{groups, 0.01F},
                    {t.input(shape, 1, 3), t.parameter({shape[1]}), t.parameter({shape[1]})}));
    t.output(t.emit(ops::LocalResponseNorm{t.random.integer(1, 5), 0.5F}, {t.input(shape)}));
  });
}

TEST(CpuResampling, Pooling) {
  run_trials(200, [](Trial& t) {
    ops::Window window = ops::Window::of(t.sizes(t.random.pick<size_t>({1, 2, 2, 3}), 4));
    window.ceil_mode = t.random.chance(0.3F);
    Ints shape{t.random.integer(1, 2), t.channels()};
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      window.strides[axis] = t.random.integer(1, 3);
      window.dilations[axis] = t.random.pick<int64_t>({1, 1, 2});
      window.pads_before[axis] = t.random.integer(0, window.kernel[axis] - 1);
      window.pads_after[axis] = t.random.integer(0, window.kernel[axis] - 1);
      shape.push_back(window.span(axis) + t.random.integer(0, window.rank() == 3 ? 3 : 20));
    }
    const ValueId x = t.input(shape);
    t.output(t.random.chance(0.5F) ? t.emit(ops::MaxPool{window}, {x})
                                   : t.emit(ops::AveragePool{window, t.random.chance(0.5F)}, {x}));
  });
}

TEST(CpuResampling, Resize) {
  using R = ops::Resize;
  run_trials(120, [](Trial& t) {
    const Ints shape{t.random.integer(1, 2), t.channels(), t.random.integer(1, 9), t.random.integer(1, 9)};
    Ints sizes = shape;
    const bool whole = t.random.chance(0.5F);
    for (const size_t axis : {2, 3})
      sizes[axis] = whole ? shape[axis] * t.random.integer(1, 3) : t.random.integer(1, 20);
    const R op{.mode = t.random.pick({R::Mode::nearest, R::Mode::linear, R::Mode::cubic}),
               .coordinates = t.random.pick(
                   {R::Coordinates::half_pixel, R::Coordinates::asymmetric, R::Coordinates::align_corners}),
               .rounding = t.random.pick({R::Rounding::floor, R::Rounding::round_prefer_floor})};
    t.output(t.emit(op, {t.input(shape), {}, {}, ops::integers(t, sizes)}));
  });
}

}  // namespace
}  // namespace brink::testing
