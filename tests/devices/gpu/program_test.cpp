// What the device does around its kernels: fusion, layout, state, faults, times and probes.

#include <thread>

#include "base/numbers.h"
#include "devices/gpu/gpu_trials.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/reduction/determinant.h"

namespace brink::testing {
namespace {

ValueId pointwise(Trial& t, ValueId x, int64_t outputs) {
  return t.emit(ops::Conv{ops::Window::of({1, 1})},
                {x, t.weights({outputs, t.shape(x)[1].value(), 1, 1}), t.weights({outputs})});
}

TEST_P(Gpu, ASmallNetworkIsOnlyItsConvolutionsAndTwoTransfers) {
  Trial t(1);
  const ValueId x = ops::to_channels_first(t, t.plain_input(t.random.floats({1, 3, 3, 6})), 4);
  const ValueId first = pointwise(t, x, 8);
  const ValueId second = ops::unary(t, ops::Unary::Function::swish, ops::add(t, first, pointwise(t, first, 8)), 1);
  t.graph().add_output("y", ops::to_channels_last(t, ops::concat(t, {first, second}, 1), 4));
  EXPECT_TRUE(agrees(t));
  const std::string conv = is_tiled() ? "Conv:product_tiled" : "Conv:product_direct";
  EXPECT_EQ(steps,
            (std::vector<std::string>{"Transfer:to_device", conv, conv, "Transfer:from_device", "Dispatch:host"}));
}

TEST_P(Gpu, StateStaysOnTheDevice) {
  Trial t(1);
  Graph& graph = t.graph();
  const ValueId history = graph.add_state("history", t.random.floats({2, 3}));
  const ValueId total = graph.add_state("total", t.random.floats({2, 3}));
  const ValueId before = graph.add_state("before", t.random.floats({2, 3}));
  const ValueId fixed = graph.add_state("fixed", t.random.floats({}));
  const ValueId window = ops::concat(t, {history, t.plain_input(t.random.floats({2, 1}))}, 1);
  graph.write_state(history, ops::slice(t, window, 1, 1, 4));
  graph.write_state(total, ops::add(t, total, history));
  graph.write_state(before, total);
  graph.add_output("y", ops::mul(t, before, fixed));
  EXPECT_TRUE(agrees(t, 1e-6, 5));
  EXPECT_EQ(
      std::count_if(steps.begin(), steps.end(), [](const std::string& step) { return step.starts_with("Transfer"); }),
      2);
}

TEST_P(Gpu, BadDataIsAnErrorThatLeavesTheStateAlone) {
  Trial t(1);
  const ValueId state = t.graph().add_state("state", floats({2}, {3, 4}));
  t.graph().write_state(state, ops::add(t, state, state));
  t.set_origins({{"ratio", "Div"}});
  const ValueId index = ops::div(t, ops::integers(t, {2}), t.plain_input(integer_list({0})));
  t.set_origins({{"pick", "Gather"}});
  t.graph().add_output("y", ops::gather(t, state, index));
  const auto gpu = device();
  const auto program = gpu->compile(t.graph());
  const auto execution = program->instantiate(std::make_shared<Arena>());
  const auto run = [&](int64_t divisor) {
    const Tensor input = integer_list({divisor});
    Tensor y(ElementType::f32, {1});
    execution->run(std::vector{input.data()}, std::vector{y.data()}, {});
    return real_at(y, 0);
  };
  EXPECT_TRUE(refuses([&] { run(0); }, Error::Kind::invalid_model, "'ratio' (Div): an integer is divided by zero"));
  EXPECT_TRUE(
      refuses([&] { run(1); }, Error::Kind::invalid_model, "'pick' (Gather): an index is outside an axis of size 2"));
  EXPECT_EQ(run(2), 4);
  execution->commit_state();
  EXPECT_EQ(run(-1), 6);
}

TEST_P(Gpu, ObjectsToWhatItHasNoKernelFor) {
  Trial t(1);
  const auto objection = [&](ValueId value) {
    return device()->objection(t.graph(), *t.graph().producer(value)).value_or("");
  };
  const ValueId x = t.plain_input(t.random.floats({2, 2}));
  const ValueId wide = t.plain_input(Tensor(ElementType::f64, {2}));
  EXPECT_EQ(objection(ops::add(t, x, x)), "");
  EXPECT_EQ(objection(t.emit(ops::Determinant{}, {x})), "the GPU has no kernel for this operator");
  EXPECT_EQ(objection(ops::add(t, wide, wide)), "the GPU has no kernel for it on f64");
}

TEST_P(Gpu, EveryStepHasATime) {
  Trial t(1);
  t.graph().add_output("y", pointwise(t, t.plain_input(t.random.floats({1, 8, 9, 9})), 8));
  const auto gpu = device(true);
  const auto program = gpu->compile(t.graph());
  Tensor y(ElementType::f32, {1, 8, 9, 9});
  const auto execution = program->instantiate(std::make_shared<Arena>());
  std::vector<double> seconds(execution->steps().size());
  // A clock may be too coarse for one short command.
  for (int run = 0; run < 5; ++run)
    execution->run(std::vector{t.input_values()[0].data()}, std::vector{y.data()}, seconds);
  for (size_t step = 0; step < seconds.size(); ++step) {
    const std::string& op = execution->steps()[step].op;
    if (op == "Conv" || op == "Reorder") {
      EXPECT_GT(seconds[step], 0) << op;
    }
  }
  EXPECT_EQ(seconds.size(), 6U) << "two transfers, two changes of layout, the convolution and the rest";
}

TEST_P(Gpu, ExecutionsOfOneProgramRunAtOnce) {
  Trial t(1);
  t.graph().add_output("y", pointwise(t, t.plain_input(t.random.floats({1, 4, 3, 3})), 8));
  const auto gpu = device();
  const auto program = gpu->compile(t.graph());
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, x = t.random.floats({1, 4, 3, 3})] {
      const auto execution = program->instantiate(std::make_shared<Arena>());
      const Tensor expected = evaluate(t.graph(), std::vector{x})[0];
      for (int run = 0; run < 4; ++run) {
        Tensor y(ElementType::f32, expected.shape());
        execution->run(std::vector{x.data()}, std::vector{y.data()}, {});
        EXPECT_TRUE(close(y, expected));
      }
    });
  }
}

/// Sees one value, and puts ones in its place.
struct Replacer final : Prober {
  void visit(size_t, const Read& read, const Write& write) override {
    read(seen.data());
    write(filled(ElementType::f32, seen.shape(), 1).data());
  }
  Tensor seen{ElementType::f32, {1, 3, 2, 2}};
};

TEST_P(Gpu, AProbeReadsAndReplacesOnePartOfAConcat) {
  Trial t(1);
  const ValueId x = t.plain_input(t.random.floats({1, 4, 2, 2}));
  const ValueId other = pointwise(t, x, 2);
  const ValueId part = pointwise(t, x, 3);
  t.graph().add_name(part, {"part"});
  t.graph().add_output("y", ops::concat(t, {other, part}, 1));
  const Tensor expected = evaluate(t.graph(), t.input_values())[0];
  const auto gpu = device();
  const auto program = gpu->compile(t.graph());
  const auto execution = program->instantiate(std::make_shared<Arena>());
  ASSERT_EQ(execution->probes().size(), 1U);
  EXPECT_EQ(execution->steps()[execution->probes()[0].step.value()].op, "Conv");

  Replacer replacer;
  Tensor y(ElementType::f32, expected.shape());
  execution->run_probed(std::vector{t.input_values()[0].data()}, std::vector{y.data()}, replacer);
  for (int64_t i = 0; i < y.size(); ++i) {
    EXPECT_NEAR(i < 8 ? real_at(y, i) : real_at(replacer.seen, i - 8), real_at(expected, i), 1e-5);
    EXPECT_TRUE(i < 8 || real_at(y, i) == 1);
  }
}

}  // namespace
}  // namespace brink::testing
