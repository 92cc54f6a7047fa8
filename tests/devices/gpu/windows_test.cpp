// Convolutions, matrix products, pooling, resampling and recurrent layers.
#include "devices/gpu/gpu_trials.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/pad.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/resize.h"

namespace brink::testing {
namespace {

/// At least one window fits.
Ints image_for(Trial& t, const ops::Window& window, int64_t channels, int64_t least = 1) {
  Ints shape{t.random.integer(1, 2), channels};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    shape.push_back(window.span(axis) + least +
                    t.random.integer(-1, window.rank() == 1   ? 40
                                         : window.rank() == 2 ? 5
                                                              : 1));
  }
  return shape;
}

template <class Convolution>
void any_convolution(Trial& t) {
  constexpr bool kIsTransposed = std::is_same_v<Convolution, ops::ConvTranspose>;
  ops::Window window = random_window(t.random, t.random.pick<size_t>({1, 2, 2, kIsTransposed ? 2 : 3}));
  if (kIsTransposed && t.random.chance(0.3F)) window.pads_after.back() = -2;
  const bool is_depthwise = t.random.chance(0.3F);
  const int64_t groups = is_depthwise ? t.channels() : t.random.pick<int64_t>({1, 1, 2});
  const int64_t inputs = is_depthwise ? 1 : t.random.integer(1, 9);
  const int64_t outputs = is_depthwise ? t.random.pick<int64_t>({1, 1, 2}) : t.channels();
  Ints weights{groups * (kIsTransposed ? inputs : outputs), kIsTransposed ? outputs : inputs};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  const ValueIds operands{t.input(image_for(t, window, groups * inputs, kIsTransposed ? 6 : 1)), t.parameter(weights),
                          t.random.chance(0.6F) ? t.parameter({groups * outputs}) : ValueId{}};
  t.output(with_cheap_ending(t, t.emit(Convolution{window, groups}, operands)));
}

TEST_P(Gpu, Convolutions) {
  trials(120, any_convolution<ops::Conv>);
  EXPECT_TRUE(ran(is_tiled() ? "Conv:product_tiled" : "Conv:product_direct"));
  EXPECT_TRUE(ran("Conv:depthwise"));
}

TEST_P(Gpu, TransposedConvolutions) { trials(40, any_convolution<ops::ConvTranspose>); }

TEST_P(Gpu, MatrixProducts) {
  trials(100, [](Trial& t) {
    const Ints batch = t.sizes(t.random.integer(0, 2), 3);
    const int64_t terms = t.random.pick<int64_t>({1, 7, 16, 33, 70});
    const auto batched = [&](const Ints& matrix) {
      if (t.random.chance(0.1F)) return Ints{terms};
      Ints shape = fewer_elements(t, batch);
      shape.insert(shape.end(), matrix.begin(), matrix.end());
      return shape;
    };
    const bool swapped = t.random.chance(0.5F);
    const int64_t columns = t.channels();
    const Ints a = batched({t.random.pick<int64_t>({1, 2, 3, 9, 67}), terms});
    const Ints b = batched(swapped ? Ints{columns, terms} : Ints{terms, columns});
    const ValueIds operands{t.input(a), t.random.chance(0.5F) ? t.input(b) : t.weights(b)};
    t.output(with_cheap_ending(t, with_cheap_ending(t, t.emit(ops::MatMul{swapped && b.size() > 1}, operands))));
  });
}

TEST_P(Gpu, ProductsOfEveryTileSize) {
  for (const auto& [rows, columns] : {std::pair{1, 40}, {130, 9}, {20, 30}, {700, 31}, {400, 70}}) {
    Trial t(rows);
    t.output(t.emit(ops::MatMul{}, {t.input({rows, 19}), t.weights({19, columns})}));
    EXPECT_TRUE(agrees(t)) << rows << " x " << columns;
  }
  EXPECT_EQ(ran("MatMul:product_row"), is_tiled());
}

TEST_P(Gpu, Pooling) {
  trials(80, [](Trial& t) {
    ops::Window window = random_window(t.random, t.random.pick<size_t>({1, 2, 2, 3}));
    window.ceil_mode = t.random.chance(0.4F);
    const ValueId x = t.input(image_for(t, window, t.channels()));
    t.output(t.emit(ops::MaxPool{window}, {x}));
    t.output(with_cheap_ending(t, t.emit(ops::AveragePool{window, t.random.chance(0.5F)}, {x})));
  });
}

TEST_P(Gpu, Resizing) {
  using R = ops::Resize;
  trials(60, [](Trial& t) {
    R op{.mode = t.random.pick({R::Mode::nearest, R::Mode::linear, R::Mode::cubic}),
         .coordinates = static_cast<R::Coordinates>(t.random.integer(0, 6)),
         .extrapolation_value = 7};
    op.antialias = op.mode != R::Mode::nearest && t.random.chance(0.3F);
    const Ints shape{2, t.channels(), t.random.integer(1, 6), t.random.integer(1, 6)};
    const Ints sizes{t.random.pick<int64_t>({2, 2, 3}), shape[1], t.random.integer(1, 9), t.random.integer(1, 9)};
    const bool crops = op.coordinates == R::Coordinates::tf_crop_and_resize;
    const ValueId region = crops ? t.constant(floats({8}, {0, 0, -0.3F, 0.2F, 1, 1, 0.9F, 1.4F})) : ValueId{};
    t.output(t.emit(op, {t.input(shape), region, {}, ops::integers(t, sizes)}));
  });
}

TEST_P(Gpu, Padding) {
  trials(
      60,
      [](Trial& t) {
        Ints shape = shape_with_long_axis(t);
        Ints pads(2 * shape.size());
        for (int64_t& size : shape) size += 2;
        for (int64_t& pad : pads) pad = t.random.pick<int64_t>({0, 0, 0, -1, 1, 4});
        const ops::Pad op{static_cast<ops::Pad::Mode>(t.random.integer(0, 4))};
        t.output(
            t.emit(op, {t.input(shape), ops::integers(t, pads), t.random.chance(0.5F) ? t.parameter({}) : ValueId{}}));
      },
      0);
}

TEST_P(Gpu, SamplingOnAGrid) {
  using G = ops::GridSample;
  trials(30, [](Trial& t) {
    const G op{t.random.pick({G::Mode::nearest, G::Mode::linear}), static_cast<G::Padding>(t.random.integer(0, 2)),
               t.random.chance(0.5F)};
    t.output(t.emit(op, {t.input({2, t.channels(), t.random.integer(1, 5), 6}), t.input({2, 3, 4, 2}, -2, 2)}));
  });
}

TEST_P(Gpu, RecurrentLayers) {
  using R = ops::Recurrent;
  trials(40, [](Trial& t) {
    R op{static_cast<R::Cell>(t.random.integer(0, 2)), static_cast<R::Direction>(t.random.integer(0, 2)),
         t.random.pick<int64_t>({1, 5, 16, 19, 19, 131})};
    op.linear_before_reset = op.input_forget = t.random.chance(0.5F);
    if (t.random.chance(0.3F)) op.clip = 0.5F;
    const Ints x = t.sizes(3, 3);
    const int64_t sides = op.directions();
    const int64_t rows = op.gates() * op.hidden_size;
    const auto perhaps = [&](const Ints& shape, bool is_allowed = true) {
      return is_allowed && t.random.chance(0.6F) ? t.input(shape) : ValueId{};
    };
    const bool is_lstm = op.cell == R::Cell::lstm;
    const Ints state{sides, x[1], op.hidden_size};
    for (const ValueId output :
         t.emit_all(op, {t.input(x), t.parameter({sides, rows, x[2]}),
                         t.weights({sides, rows, op.hidden_size}, -0.2F, 0.2F), perhaps({sides, 2 * rows}), ValueId{},
                         perhaps(state), perhaps(state, is_lstm), perhaps({sides, 3 * op.hidden_size}, is_lstm)})) {
      t.output(output);
    }
  });
}

TEST_P(Gpu, HalfPrecisionStorage) {
  precision = "f16";
  // Each of the few roundings to 11 bits costs up to 5e-4.
  trials(
      10,
      [](Trial& t) {
        const ValueId state = t.graph().add_state("total", t.random.floats({1, 9, 4, 4}));
        ValueId x = t.emit(ops::Conv{ops::Window::of({2, 2})},
                           {t.input({1, 5, 6, 6}), t.weights({9, 5, 2, 2}), t.weights({9})});
        x = ops::add(t, t.emit(ops::Conv{ops::Window::of({2, 2}), 9}, {x, t.weights({9, 1, 2, 2})}), state);
        t.graph().write_state(state, x);
        t.output(x);
      },
      3e-3, 2);
  EXPECT_TRUE(ran("Reorder:convert"));
}

}  // namespace
}  // namespace brink::testing
