#include <algorithm>

#include "base/numbers.h"
#include "devices/cpu/cpu_device.h"
#include "devices/cpu/harness.h"
#include "graph/operators/build.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/layers/conv.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"

namespace brink::testing {
namespace {

using Steps = std::vector<std::string>;

ValueId random_reshape(Trial& t, ValueId x) {
  Ints sizes;
  for (const int64_t size : t.shape(x).sizes()) {
    if (!sizes.empty() && t.random.chance(0.4F)) {
      sizes.back() *= size;
    } else if (size % 2 == 0 && sizes.size() < 3) {
      sizes.insert(sizes.end(), {2, size / 2});
    } else {
      sizes.push_back(size);
    }
  }
  return ops::reshape(t, x, t.random.chance(0.3F) ? permuted(sizes, t.permutation(sizes.size())) : sizes);
}

ValueId random_pad(Trial& t, ValueId x) {
  using enum ops::Pad::Mode;
  const Ints shape = t.shape(x).sizes();
  const auto mode = t.random.pick({constant, edge, reflect, symmetric, wrap});
  Ints pads;
  for (size_t i = 0; i < 2 * shape.size(); ++i) {
    const int64_t size = shape[i % shape.size()];
    pads.push_back(t.random.chance(0.6F)
                       ? 0
                       : t.random.integer(mode == constant && size > 2 ? -1 : 0, std::min<int64_t>(2, size - 1)));
  }
  return t.emit(ops::Pad{mode}, {x, ops::integers(t, pads), mode == constant ? t.parameter({}) : ValueId{}});
}

/// One more operator on one of the values so far.
ValueId random_movement(Trial& t, const ValueIds& values) {
  const ValueId x = values[t.random.integer(std::max<int64_t>(0, std::ssize(values) - 3), std::ssize(values) - 1)];
  Ints shape = t.shape(x).sizes();
  const int64_t axis = t.random.integer(0, std::ssize(shape) - 1);
  const int64_t size = shape[axis];
  switch (t.random.integer(product(shape) > 4000 ? 7 : 0, 10)) {
    case 0:
      return ops::concat(t, {x, ops::unary(t, ops::Unary::Function::neg, x), x}, axis);
    case 1:
      return ops::concat(t, {t.input(shape), x}, axis);
    case 2:
      return random_pad(t, x);
    case 3:
      return t.emit(ops::Tile{}, {x, ops::integers(t, t.sizes(shape.size(), 2))});
    case 4:
      shape[axis] = size == 1 ? 3 : size;
      return t.emit(ops::Expand{}, {x, ops::integers(t, shape)});
    case 5: {
      Ints indices(t.random.integer(1, 4));
      for (int64_t& index : indices) index = t.random.integer(-size, size - 1);
      return ops::gather(t, x, t.random.chance(0.5F) ? ops::integers(t, indices) : t.plain_input(integer_list(indices)),
                         axis);
    }
    case 6:
      return ops::add(t, x, t.input(shape));
    case 7:
      return ops::transpose(t, x, t.permutation(shape.size()));
    case 8:
      return random_reshape(t, x);
    case 9:
      return size % 2 == 0 ? t.emit_all(ops::Split{axis, 2}, {x})[t.random.integer(0, 1)] : x;
    default:
      return t.random.chance(0.5F) ? ops::slice(t, x, axis, size / 3, size, 2)
                                   : ops::slice(t, x, axis, -1, INT64_MIN, -1);
  }
}

TEST(CpuLayout, ChainsOfMovements) {
  run_trials(
      600,
      [](Trial& t) {
        ValueIds values{t.input(t.sizes(t.random.integer(1, 4), 6))};
        for (int64_t steps = t.random.integer(1, 8); steps > 0; --steps) {
          values.push_back(random_movement(t, values));
          if (steps == 1 || t.random.chance(0.2F)) t.output(values.back());
        }
      },
      0);
}

TEST(CpuLayout, ActivationsOfRepeatedValues) {
  run_trials(
      100,
      [](Trial& t) {
        const Ints shape = t.sizes(t.random.integer(1, 4), 3);
        Ints source = shape;
        for (int64_t& size : source) size = t.random.chance(0.7F) ? 1 : size;
        const ValueId repeated = t.emit(ops::Expand{}, {t.input(source), ops::integers(t, shape)});
        t.output(ops::unary(t, ops::Unary::Function::relu, repeated));
      },
      0);
}

TEST(CpuLayout, BlocksAndIndices) {
  run_trials(
      40,
      [](Trial& t) {
        const int64_t block = t.random.integer(1, 3);
        const auto order = t.random.pick({ops::BlockOrder::blocks_first, ops::BlockOrder::depth_first});
        const Ints s = t.sizes(4, 4);
        t.output(t.emit(ops::DepthToSpace{block, order}, {t.input({s[0], s[1] * block * block, s[2], s[3]})}));
        t.output(t.emit(ops::SpaceToDepth{block, order}, {t.input({s[0], s[1], s[2] * block, s[3] * block})}));
        const ValueId coordinates = t.constant(Tensor::of<int64_t>({2, 2}, {s[0], 0, 0, s[1] - 1}));
        const Ints larger{s[0] + 1, s[1], s[2]};
        t.output(t.emit(ops::GatherND{}, {t.input(larger), coordinates}));
        t.output(t.emit(ops::ScatterND{}, {t.input(larger), coordinates, t.input({2, s[2]})}));
        t.output(ops::gather(t, t.input(larger), t.plain_input(Tensor::of<std::int32_t>({2, 1}, {-1, 0})), 1));
      },
      0);
}

ValueId convolve(Trial& t, ValueId x, int64_t outputs, const ops::Window& window) {
  Ints weights{outputs, t.shape(x)[1].value()};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  return t.emit(ops::Conv{window}, {x, t.weights(weights), t.weights({outputs})});
}

TEST(CpuLayout, ChannelsLastModelsAndTheirConcatsMoveNothing) {
  Trial t(1);
  const ops::Window pointwise = ops::Window::of({1, 1});
  const ValueId x = ops::to_channels_first(t, t.plain_input(t.random.floats({1, 9, 9, 16})), 4);
  const ValueIds halves = t.emit_all(ops::Split{1, 2}, {convolve(t, x, 32, pointwise)});
  const ValueId residual =
      ops::unary(t, ops::Unary::Function::relu, ops::add(t, convolve(t, halves[0], 16, pointwise), halves[1]));
  const ValueId joined = ops::concat(t, {residual, convolve(t, halves[1], 5, pointwise)}, 1);
  t.graph().add_output("y", ops::to_channels_last(t, convolve(t, joined, 7, pointwise), 4));
  EXPECT_TRUE(t.agrees());
  EXPECT_EQ(t.steps(), Steps(4, "Conv:conv_gemm"));
}

/// Returns the window of the last `length` frames and the new ones.
ValueId with_history(Trial& t, ValueId x, int64_t axis, int64_t length) {
  Ints shape = t.shape(x).sizes();
  shape[axis] = length;
  const ValueId state = t.graph().add_state(format("history{}", t.graph().states().size()), t.random.floats(shape));
  const ValueId window = ops::concat(t, {state, x}, axis);
  t.graph().write_state(state, ops::slice(t, window, axis, -length, INT64_MAX));
  return window;
}

TEST(CpuState, HistoriesAndOrdinaryStates) {
  run_trials(
      60,
      [](Trial& t) {
        const auto rank = static_cast<size_t>(t.random.integer(1, 2));
        Ints shape = t.sizes(rank + 2, 3);
        shape[1] = t.channels();
        ValueId x = t.input(shape);
        for (int layer = 0; layer < 2; ++layer) {
          const auto axis = static_cast<size_t>(t.random.integer(0, static_cast<int64_t>(rank) - 1));
          ops::Window window = ops::Window::of(Ints(rank, 1));
          window.kernel[axis] = t.random.integer(2, 3);
          window.dilations[axis] = t.random.integer(1, 3);
          const ValueId frames = with_history(t, x, static_cast<int64_t>(axis) + 2, window.span(axis) - 1);
          if (t.random.chance(0.3F)) t.output(t.random.chance(0.5F) ? frames : x);
          x = ops::unary(t, ops::Unary::Function::leaky_relu, convolve(t, frames, t.random.integer(1, 20), window),
                         0.1F);
        }
        const ValueId total = t.graph().add_state("total", t.random.floats(t.shape(x).sizes()));
        const ValueId delayed = t.graph().add_state("delayed", t.random.floats(t.shape(x).sizes()));
        const ValueId fixed = t.graph().add_state("fixed", t.random.floats({1}));
        t.graph().write_state(total, ops::add(t, total, x));
        t.graph().write_state(delayed, total);
        t.output(ops::mul(t, delayed, fixed));
      },
      1e-5, 14);
}

TEST(CpuState, AHistoryIsNotCopied) {
  Trial t(1);
  const ValueId x = convolve(t, t.plain_input(t.random.floats({1, 8, 1})), 16, ops::Window::of({1}));
  t.graph().add_output("y", convolve(t, with_history(t, x, 2, 2), 16, ops::Window::of({3})));
  EXPECT_TRUE(t.agrees(1e-5, 30));
  EXPECT_EQ(t.steps(), Steps(2, "Conv:conv_gemm"));
}

TEST(CpuState, SurvivesAFailedInference) {
  Trial t(1);
  const ValueId window = with_history(t, t.plain_input(floats({1}, {5})), 0, 2);
  t.graph().add_output("y", ops::gather(t, window, t.plain_input(integer_list({0}))));
  const auto device = make_cpu_device(1);
  const auto program = device->compile(t.graph());
  const auto execution = program->instantiate(std::make_shared<Arena>());
  const Tensor x = floats({1}, {5});
  const Tensor index = integer_list({3});
  Tensor y(ElementType::f32, {1});
  EXPECT_TRUE(refuses([&] { execution->run(std::vector{x.data(), index.data()}, std::vector{y.data()}, {}); },
                      Error::Kind::invalid_model, "index 3"));
  Tensor state(ElementType::f32, {2});
  execution->read_state(0, state.data());
  EXPECT_TRUE(identical(state, t.graph().states()[0].initial));
}

}  // namespace
}  // namespace brink::testing
