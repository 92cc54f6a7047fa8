#include "devices/gpu/gpu_trials.h"

#include <cstring>

#include "devices/gpu/gpu_device.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/rewrite.h"

namespace brink::testing {

std::unique_ptr<Device> Gpu::device(bool counters) const {
  return make_gpu_device({.counters = counters,
                          .settings = {{"GPU_KERNELS", GetParam()}, {"GPU_PRECISION", precision}, {"CACHE_DIR", ""}}});
}

::testing::AssertionResult Gpu::agrees(Trial& trial, double tolerance, int inferences) {
  const Graph& graph = trial.graph();
  const auto gpu = device();
  const auto program = gpu->compile(rewrite(graph, {}));
  const size_t earlier = steps.size();
  const auto execution = program->instantiate(std::make_shared<Arena>());
  for (const StepInfo& step : execution->steps()) steps.push_back(step.op + ":" + step.kernel);

  std::vector<Tensor> arguments = trial.input_values();
  std::vector<const std::byte*> inputs;
  for (const Tensor& input : arguments) inputs.push_back(input.data());
  for (const State& state : graph.states()) arguments.push_back(state.initial);
  const size_t outputs = graph.outputs().size();
  for (int inference = 0; inference < inferences; ++inference) {
    const std::vector<Tensor> expected = evaluate(graph, arguments);
    std::vector<Tensor> results;
    std::vector<std::byte*> targets;
    for (const Tensor& like : expected) {
      targets.push_back(results.emplace_back(like.type(), like.shape()).data());
      std::memset(targets.back(), 0x7F, like.size_bytes());
    }
    execution->run(inputs, std::span(targets).first(outputs), {});
    execution->commit_state();
    for (size_t i = 0; i < expected.size(); ++i) {
      if (i >= outputs) {
        execution->read_state(i - outputs, targets[i]);
        arguments[inputs.size() + i - outputs] = expected[i];
      }
      if (auto result = trial.is_close(results[i], expected[i], tolerance); !result) {
        return result << format(" in result {}\n{}\n{}", i, std::span(steps).subspan(earlier), graph);
      }
    }
  }
  return ::testing::AssertionSuccess();
}

void Gpu::trials(int count, const std::function<void(Trial&)>& build, double tolerance, int inferences) {
  static const bool is_simulated = describe_gpu().find("simulator") != std::string::npos;
  for (int seed = 1; seed <= (is_simulated ? ceil_div(count, 10) : count) && !HasFailure(); ++seed) {
    Trial trial(seed);
    build(trial);
    EXPECT_TRUE(agrees(trial, tolerance, inferences)) << "seed " << seed;
  }
}

Ints fewer_elements(Trial& t, Ints shape) {
  if (t.random.chance(0.5F)) return shape;
  std::replace_if(shape.begin(), shape.end(), [&](int64_t) { return t.random.chance(0.4F); }, 1);
  return {shape.begin() + t.random.integer(0, std::ssize(shape)), shape.end()};
}

ValueId with_cheap_ending(Trial& t, ValueId x) {
  using enum ops::Unary::Function;
  if (t.random.chance(0.5F)) x = ops::add(t, x, t.parameter(fewer_elements(t, t.shape(x).sizes())));
  return t.random.chance(0.5F) ? x : ops::unary(t, t.random.pick({relu, clip, leaky_relu, hard_swish}), x, -0.2F, 0.9F);
}

Ints shape_with_long_axis(Trial& t, int64_t least_rank) {
  Ints shape = t.sizes(t.random.integer(least_rank, 4), 3);
  shape[t.random.integer(0, std::ssize(shape) - 1)] = t.random.chance(0.8F) ? t.channels() : 300;
  return shape;
}

INSTANTIATE_TEST_SUITE_P(, Gpu, ::testing::Values("direct", "tiled"), [](const auto& info) { return info.param; });

}  // namespace brink::testing
