#include "devices/gpu/gpu_trials.h"

#include <utility>

#include "devices/gpu/gpu_device.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/rewrite.h"

namespace brink::testing {
namespace {

bool is_simulated() {
  static const bool answer = describe_gpu().find("simulator") != std::string::npos;
  return answer;
}

/// Runs one inference. `expected` has the outputs and then the states.
::testing::AssertionResult matches(Execution& execution, std::span<const Tensor> inputs,
                                   std::span<const Tensor> expected, size_t outputs, const Trial& trial,
                                   double tolerance) {
  for (const StepInfo& step : execution.steps()) {
    if (step.kernel == "host_reference") return ::testing::AssertionFailure() << step.op << " has no kernel";
  }
  std::vector<const std::byte*> sources;
  for (const Tensor& input : inputs) sources.push_back(input.data());
  std::vector<Tensor> results;
  std::vector<std::byte*> targets;
  for (const Tensor& like : expected) {
    targets.push_back(results.emplace_back(like.type(), like.shape()).data());
    std::fill_n(targets.back(), like.size_bytes(), std::byte{0x7F});
  }
  execution.run(sources, std::span(targets).first(outputs), {});
  execution.commit_state();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (i >= outputs) execution.read_state(i - outputs, targets[i]);
    if (auto result = trial.is_close(results[i], expected[i], tolerance); !result) return result << " in result " << i;
  }
  return ::testing::AssertionSuccess();
}

/// Makes the open axes of one size longer. The elements repeat, so they stay in their range.
std::vector<Tensor> grown(std::vector<Tensor> inputs, const Graph& open, int64_t growth, Random& random) {
  if (growth == 0 || inputs.empty() || inputs[0].rank() == 0) return inputs;
  const int64_t changed = inputs[0].shape()[random.integer(0, std::ssize(inputs[0].shape()) - 1)];
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Tensor given = inputs[index];
    const Shape& declared = open.shape(open.inputs()[index].value);
    std::vector<int64_t> shape = given.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == changed && !(declared.is_ranked() && declared[axis].is_known())) shape[axis] += growth;
    }
    inputs[index] = Tensor(given.type(), shape);
    for (size_t byte = 0; byte < inputs[index].size_bytes() && given.size() > 0; ++byte) {
      inputs[index].data()[byte] = given.data()[byte % given.size_bytes()];
    }
  }
  return inputs;
}

}  // namespace

std::unique_ptr<Device> Gpu::device(bool counters) const {
  return make_gpu_device({.counters = counters,
                          .settings = {{"GPU_KERNELS", GetParam()}, {"GPU_PRECISION", precision}, {"CACHE_DIR", ""}}});
}

::testing::AssertionResult Gpu::agrees(Trial& trial, double tolerance, int inferences) {
  const Graph& graph = trial.graph();
  const Graph folded = rewrite(graph, {});
  if (std::exchange(gpu_precision_, precision) != precision) gpu_ = device();
  const auto fixed = gpu_->compile(folded);
  const auto execution = fixed->instantiate(std::make_shared<Arena>());
  const size_t earlier = steps.size();
  for (const StepInfo& step : execution->steps()) steps.push_back(step.op + ":" + step.kernel);

  std::vector<Tensor> arguments = trial.input_values();
  for (const State& state : graph.states()) arguments.push_back(state.initial);
  for (int inference = 0; inference < inferences; ++inference) {
    const std::vector<Tensor> expected = evaluate(graph, arguments);
    if (auto result = matches(*execution, trial.input_values(), expected, graph.outputs().size(), trial, tolerance);
        !result) {
      return result << format("\n{}\n{}", std::span(steps).subspan(earlier), graph);
    }
    std::copy(expected.begin() + std::ssize(graph.outputs()), expected.end(),
              arguments.begin() + std::ssize(graph.inputs()));
  }
  return graph.states().empty() ? agrees_with_open_sizes(trial, folded, tolerance) : ::testing::AssertionSuccess();
}

::testing::AssertionResult Gpu::agrees_with_open_sizes(Trial& trial, const Graph& fixed, double tolerance) {
  const Graph graph = with_open_inputs(fixed, trial.random);
  const auto open = gpu_->compile(graph);
  const auto execution = open->instantiate(std::make_shared<Arena>());
  for (const int64_t growth : is_simulated() ? Ints{0} : Ints{0, 2, 0}) {
    if (growth != 0 && trial.terms) continue;  // They are for the trial's own sizes.
    const std::vector<Tensor> inputs = grown(trial.input_values(), graph, growth, trial.random);
    std::vector<Tensor> expected;
    try {
      expected = evaluate(graph, inputs);
    } catch (const Error&) {
      if (growth == 0) throw;
      // The graph does not take these sizes. Trying them must leave no trace.
      try {
        execution->bind(refs_to(inputs));
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), Error::Kind::invalid_model) << error.what();
      }
      continue;
    }
    execution->bind(refs_to(inputs));
    if (auto result = matches(*execution, inputs, expected, expected.size(), trial, tolerance); !result) {
      return result << format(" with the open sizes {}\n{}", inputs, graph);
    }
  }
  return ::testing::AssertionSuccess();
}

void Gpu::trials(int count, const std::function<void(Trial&)>& build, double tolerance, int inferences) {
  for (int seed = 1; seed <= (is_simulated() ? ceil_div(count, 10) : count) && !HasFailure(); ++seed) {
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
