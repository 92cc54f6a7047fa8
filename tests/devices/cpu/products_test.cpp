#include "devices/cpu/harness.h"
#include "graph/operators/build.h"
#include "ops/elementwise/binary.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/recurrent.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"

namespace brink::testing {
namespace {

// Winograd's F(4x4) multiplies rounding errors by up to about a hundred.
constexpr double kWinogradTolerance = 4e-5;

struct Channels {
  int64_t groups;
  int64_t inputs;
  int64_t outputs;
};

void add_convolution(Trial& t, const ops::Window& window, Channels channels, int64_t least, int64_t most,
                     bool transposed) {
  Ints x{t.random.pick<int64_t>({1, 1, 2}), channels.groups * channels.inputs};
  Ints w = transposed ? Ints{x[1], channels.outputs} : Ints{channels.groups * channels.outputs, channels.inputs};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    x.push_back(t.random.integer(least, most) + (transposed ? 5 : window.span(axis) - 1));
    w.push_back(window.kernel[axis]);
  }
  const ValueIds inputs{t.input(x), t.parameter(w),
                        t.random.chance(0.7F) ? t.parameter({channels.groups * channels.outputs}) : ValueId{}};
  t.output(t.with_epilogue(transposed ? t.emit(ops::ConvTranspose{window, channels.groups}, inputs)
                                      : t.emit(ops::Conv{window, channels.groups}, inputs)));
}

Channels random_channels(Trial& t, size_t rank) {
  if (t.random.chance(0.3F)) return {t.channels(), 1, t.random.pick<int64_t>({1, 1, 3})};
  return {t.random.pick<int64_t>({1, 1, 2, 3}), t.random.integer(1, rank == 3 ? 5 : 12), t.channels()};
}

TEST(CpuConvolution, AnyWindow) {
  const std::string steps = run_trials(200, [](Trial& t) {
    const auto rank = t.random.pick<size_t>({1, 2, 2, 3});
    add_convolution(t, random_window(t.random, rank), random_channels(t, rank), 1,
                    rank == 1   ? 150
                    : rank == 2 ? 11
                                : 3,
                    false);
  });
  EXPECT_NE(steps.find("conv_gemm"), std::string::npos);
  EXPECT_NE(steps.find("depthwise_taps"), std::string::npos);
}

TEST(CpuConvolution, Transposed) {
  run_trials(120, [](Trial& t) {
    const auto rank = t.random.pick<size_t>({1, 2, 2});
    ops::Window window = random_window(t.random, rank);
    if (t.random.chance(0.3F)) window.pads_after[0] = -1;
    add_convolution(t, window, random_channels(t, rank), 1, rank == 1 ? 30 : 3, true);
  });
}

TEST(CpuConvolution, Pointwise) {
  run_trials(60, [](Trial& t) {
    add_convolution(t, ops::Window::of({1, 1}), {1, t.random.pick<int64_t>({3, 16, 65, 300}), t.channels()}, 1, 17,
                    false);
  });
}

TEST(CpuConvolution, FirstLayers) {
  const std::string steps = run_trials(80, [](Trial& t) {
    ops::Window window = random_window(t.random, 2);
    const Ints x{t.random.integer(1, 2), t.random.integer(1, 4), t.random.integer(7, 12), t.random.integer(80, 110)};
    const int64_t outputs = t.channels();
    const ValueIds inputs{t.input(x), t.parameter({outputs, x[1], window.kernel[0], window.kernel[1]}),
                          t.random.chance(0.7F) ? t.parameter({outputs}) : ValueId{}};
    t.output(t.with_epilogue(t.emit(ops::Conv{window, 1}, inputs)));
  });
  EXPECT_NE(steps.find("conv_first_layer"), std::string::npos);
}

TEST(CpuConvolution, SqueezeAndExcite) {
  const std::string steps = run_trials(40, [](Trial& t) {
    t.traits.cache_bytes = 4 << 10;
    const int64_t channels = t.channels() + 1;
    ops::Window window = ops::Window::of({3, 3});
    window.pads_before = window.pads_after = {1, 1};
    const ValueId x = t.input({1, channels, t.random.integer(9, 20), t.random.integer(9, 20)});
    const ValueId filtered = ops::unary(t, ops::Unary::Function::swish,
                                        t.emit(ops::Conv{window, channels}, {x, t.weights({channels, 1, 3, 3})}), 1);
    const ValueId mean = t.emit(ops::Reduce{ops::Reduce::Function::mean}, {filtered, t.constant(integer_list({2, 3}))});
    const ValueId scaled = t.random.chance(0.5F) ? ops::mul(t, filtered, mean) : ops::mul(t, mean, filtered);
    const int64_t outputs = t.random.integer(1, 40);
    const ValueIds inputs{scaled, t.parameter({outputs, channels, 1, 1}), t.weights({outputs})};
    t.output(t.with_epilogue(t.emit(ops::Conv{ops::Window::of({1, 1}), 1}, inputs)));
  });
  EXPECT_EQ(steps.find("Mul:"), std::string::npos) << "the weights take the scale";
}

TEST(CpuConvolution, LongSums) {
  run_trials(24, [](Trial& t) {
    // Slices of the sum begin both at and within the runs of adjacent inputs.
    const auto taps = t.random.pick<int64_t>({1, 2, 5});
    ops::Window window = ops::Window::of({taps});
    window.dilations[0] = t.random.integer(1, 2);
    const int64_t inputs = t.random.integer(200, 400) / taps * 4 + t.random.pick<int64_t>({0, 0, 1});
    add_convolution(t, window, {1, inputs, t.random.pick<int64_t>({7, 16, 40})}, 24, 60, false);
  });
}

TEST(CpuConvolution, Winograd) {
  const std::string steps = run_trials(
      60,
      [](Trial& t) {
        ops::Window window = ops::Window::of({3, 3});
        for (Ints* pads : {&window.pads_before, &window.pads_after})
          *pads = {t.random.integer(0, 2), t.random.integer(0, 2)};
        const bool large = t.random.chance(0.15F);
        add_convolution(t, window, {1, t.random.integer(16, large ? 20 : 50), large ? 17 : t.channels()},
                        large ? 40 : 1, large ? 60 : 14, false);
      },
      kWinogradTolerance);
  EXPECT_NE(steps.find("winograd_2x2"), std::string::npos);
  EXPECT_NE(steps.find("winograd_4x4"), std::string::npos);
}

TEST(CpuConvolution, WinogradAlongOneAxis) {
  const auto build = [](Trial& t) {
    const auto rank = t.random.pick<size_t>({1, 1, 2});
    const auto axis = static_cast<size_t>(t.random.integer(0, static_cast<int64_t>(rank) - 1));
    ops::Window window = ops::Window::of(Ints(rank, 1));
    window.kernel[axis] = t.random.integer(3, 13);
    window.dilations[axis] = t.random.pick<int64_t>({1, 1, 2, 5, 7, 13});
    for (Ints* pads : {&window.pads_before, &window.pads_after})
      (*pads)[axis] = t.random.integer(0, window.span(axis) + 2);
    Ints x(rank + 2, t.random.integer(1, 2));
    x[1] = t.random.integer(24, 40);
    x[axis + 2] = window.span(axis) + t.random.integer(90, rank == 1 ? 450 : 160);
    Ints w{t.random.pick<int64_t>({1, 17, 32}), x[1]};
    w.insert(w.end(), window.kernel.begin(), window.kernel.end());
    const auto with_gaps = [&](const Ints& shape) {
      Tensor values = t.random.floats(shape);
      if (t.random.chance(0.5F)) values.values<float>()[t.random.integer(0, values.size() - 1)] = NAN;
      return values;
    };
    t.output(t.with_epilogue(t.emit(ops::Conv{window}, {t.input(x, with_gaps), t.weights(w), t.weights({w[0]})})));
  };
  EXPECT_NE(run_trials(40, build, kWinogradTolerance).find("winograd_1d"), std::string::npos);
}

TEST(CpuConvolution, DepthwiseImages) {
  const std::string steps = run_trials(150, [](Trial& t) {
    const auto size = t.random.pick<int64_t>({3, 3, 5, 7});
    ops::Window window = ops::Window::of({t.random.chance(0.8F) ? size : 2, size});
    window.strides = {t.random.integer(1, 2), t.random.integer(1, 2)};
    window.dilations[0] = t.random.pick<int64_t>({1, 1, 2});
    for (Ints* pads : {&window.pads_before, &window.pads_after})
      *pads = {t.random.integer(0, size), t.random.integer(0, size / 2)};
    add_convolution(t, window, {t.channels() + 1, 1, 1}, 1, 19, false);
  });
  for (const char* kernel : {"depthwise_3x3", "depthwise_5x5", "depthwise_7x7"})
    EXPECT_NE(steps.find(kernel), std::string::npos) << kernel;
}

TEST(CpuMatMul, BatchesAndLayouts) {
  const std::string steps = run_trials(200, [](Trial& t) {
    const int64_t depth = t.random.chance(0.8F) ? t.random.integer(1, 40) : 301;
    const int64_t columns = t.channels();
    const Ints batch = t.sizes(t.random.integer(0, 2), 3);
    const auto operand = [&](Ints matrix) {
      for (int64_t i = std::ssize(batch); i-- > 0 && t.random.chance(0.7F);)
        matrix.insert(matrix.begin(), t.random.chance(0.7F) ? batch[i] : 1);
      return matrix;
    };
    const Ints a = t.random.chance(0.1F)
                       ? Ints{depth}
                       : operand({t.random.chance(0.8F) ? t.random.integer(1, 20) : t.random.integer(40, 260), depth});
    const bool transpose_b = t.random.chance(0.4F);
    const Ints b = operand(transpose_b ? Ints{columns, depth} : Ints{depth, columns});
    ValueId y = t.emit(ops::MatMul{transpose_b}, {t.input(a), t.random.chance(0.5F) ? t.weights(b) : t.input(b)});
    if (t.random.chance(0.5F)) y = ops::add(t, y, t.weights({columns}));
    t.output(t.with_epilogue(y));
  });
  EXPECT_NE(steps.find("gemv"), std::string::npos);
  EXPECT_EQ(steps.find("Add:"), std::string::npos) << "every bias and residual is fused";
}

TEST(CpuMatMul, OneRowOfALargeMatrix) {
  run_trials(30, [](Trial& t) {
    const int64_t depth = t.random.integer(30, 70);
    const int64_t columns = t.random.integer(550, 900);
    const ValueId y = t.emit(ops::MatMul{}, {t.input({1, depth}), t.weights({depth, columns})});
    t.output(t.with_epilogue(ops::add(t, y, t.weights({columns}))));
  });
}

TEST(CpuRecurrent, EveryCellAndDirection) {
  using R = ops::Recurrent;
  run_trials(100, [](Trial& t) {
    const R op{.cell = t.random.pick({R::Cell::rnn, R::Cell::gru, R::Cell::lstm}),
               .direction = t.random.pick({R::Direction::forward, R::Direction::reverse, R::Direction::bidirectional}),
               .hidden_size = t.random.integer(1, 35),
               .linear_before_reset = t.random.chance(0.5F)};
    const Ints x{t.random.integer(1, 6), t.random.integer(1, 9), t.random.integer(1, 20)};
    const int64_t rows = op.gates() * op.hidden_size;
    std::vector<std::int32_t> lengths(x[1]);
    for (std::int32_t& length : lengths) length = static_cast<std::int32_t>(t.random.integer(0, x[0]));
    const auto state = [&] {
      return t.random.chance(0.6F) ? t.input({op.directions(), x[1], op.hidden_size}) : ValueId{};
    };
    const ValueIds inputs{t.input(x),
                          t.parameter({op.directions(), rows, x[2]}),
                          t.weights({op.directions(), rows, op.hidden_size}, -0.3F, 0.3F),
                          t.random.chance(0.7F) ? t.parameter({op.directions(), 2 * rows}) : ValueId{},
                          t.random.chance(0.4F) ? t.plain_input(Tensor::of({x[1]}, lengths)) : ValueId{},
                          state(),
                          op.cell == R::Cell::lstm ? state() : ValueId{}};
    for (const ValueId output : t.emit_all(op, inputs)) t.output(output);
  });
}

}  // namespace
}  // namespace brink::testing
