#include "devices/cpu/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "base/numbers.h"
#include "devices/cpu/cpu_device.h"
#include "execute/cpu/execution.h"
#include "graph/copier.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/rewrite.h"

namespace brink::testing {
namespace {

/// A tensor of NaN bytes between two pages that cannot be touched, and right against one of them.
Tensor fenced(const Tensor& like, bool at_end) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = (like.size_bytes() / page + 1) * page;
  auto* block =
      static_cast<std::byte*>(mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(block + page, usable, PROT_READ | PROT_WRITE);
  std::memset(block + page, 0xFF, usable);
  return Tensor::wrap(like.type(), like.shape(), block + page + (at_end ? usable - like.size_bytes() : 0),
                      std::shared_ptr<void>(block, [=](void* mapped) { munmap(mapped, usable + 2 * page); }));
}

struct Inference {
  std::vector<Tensor> inputs;
  /// The outputs, and then the states.
  std::vector<Tensor> expected;
};

/// A result that lies within f32's error of a tie may round either way. At 16 bits that error is a larger part of a
/// step.
::testing::AssertionResult within_a_step(const Tensor& actual, const Tensor& expected) {
  const Ints ours = to_integers(actual);
  const Ints theirs = to_integers(expected);
  size_t differing = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (std::abs(ours[i] - theirs[i]) > 1)
      return ::testing::AssertionFailure() << "element " << i << " is " << ours[i] << ", not " << theirs[i];
    differing += ours[i] != theirs[i] ? 1 : 0;
  }
  if (differing <= 2 + ours.size() / (size_of(actual.type()) == 1 ? 100 : 10)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << differing << " of " << ours.size() << " elements are off by one";
}

::testing::AssertionResult within_own_terms(const Tensor& actual, const Tensor& expected, const Tensor& terms,
                                            double tolerance) {
  // Below the normal floats, each term is rounded to the smallest denormal.
  constexpr double kUnderflow = 1e-42;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double got = actual.values<float>()[i];
    const double wanted = expected.values<float>()[i];
    const double own = terms.values<float>()[i];
    // Where the magnitudes overflow, whether the sum does depends on its order.
    const bool holds = std::isnan(wanted) ? std::isnan(got)
                       : std::isinf(own)  ? std::isfinite(wanted) || !std::isfinite(got)
                                          : std::abs(got - wanted) <= tolerance * own + kUnderflow;
    if (!holds) {
      return ::testing::AssertionFailure()
             << format("element {} of {} is {}, expected {} from terms of {}", i, actual, got, wanted, own);
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult matches(Execution& execution, const Inference& inference, size_t outputs, bool at_end,
                                   double tolerance, const Trial& trial) {
  std::vector<Tensor> held;
  std::vector<Tensor> results;
  std::vector<const std::byte*> sources;
  std::vector<std::byte*> targets;
  for (const Tensor& input : inference.inputs) {
    std::memcpy(held.emplace_back(fenced(input, at_end)).data(), input.data(), input.size_bytes());
    sources.push_back(held.back().data());
  }
  for (const Tensor& expected : inference.expected)
    targets.push_back(results.emplace_back(fenced(expected, at_end)).data());
  execution.run(sources, std::span(targets).first(outputs), {});
  execution.commit_state();
  for (size_t i = 0; i < results.size(); ++i) {
    if (i >= outputs) execution.read_state(i - outputs, targets[i]);
    auto result = trial.is_close(results[i], inference.expected[i], tolerance);
    if (!result) return result << " in result " << i;
  }
  return ::testing::AssertionSuccess();
}

/// Makes every axis of one size longer. The graph may refuse that, which must leave no trace either.
void bind_to_other_sizes(Execution& execution, std::vector<Tensor> inputs, Random& random) {
  const std::vector<int64_t> first = inputs.empty() ? std::vector<int64_t>() : inputs[0].shape();
  const int64_t changed = first.empty() ? 0 : first[random.integer(0, std::ssize(first) - 1)];
  for (Tensor& input : inputs) {
    std::vector<int64_t> shape = input.shape();
    std::replace(shape.begin(), shape.end(), changed, changed + 2);
    if (shape != input.shape()) input = Tensor(input.type(), shape);
  }
  try {
    execution.bind(refs_to(inputs));
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::invalid_model) << error.what();
  }
}

}  // namespace

Graph with_open_inputs(const Graph& graph, Random& random) {
  std::vector<Fact> facts;
  for (const Port& port : graph.inputs()) {
    TensorType& type = facts.emplace_back(graph.fact(port.value)).type;
    Dims dims = type.shape.dims();
    for (Dim& dim : dims) dim = random.chance(0.8F) ? Dim::unknown() : dim;
    type.shape = random.chance(0.05F) ? Shape::unranked() : Shape(dims);
  }
  return specialized(graph, facts);
}

::testing::AssertionResult Trial::is_close(const Tensor& actual, const Tensor& expected, double tolerance) const {
  if (terms) return within_own_terms(actual, expected, terms, tolerance);
  return is_quantized && size_of(actual.type()) <= 2 ? within_a_step(actual, expected)
                                                     : close(actual, expected, tolerance);
}

ValueId Trial::plain_input(const Tensor& value) {
  values_.push_back(value);
  return graph().add_input(format("input{}", values_.size()), type_of(value));
}

Ints Trial::sizes(size_t rank, int64_t most) {
  Ints sizes(rank);
  for (int64_t& size : sizes) size = random.integer(1, most);
  return sizes;
}

Ints Trial::permutation(size_t rank) {
  Ints order = first_integers(rank);
  for (int64_t i = std::ssize(order); i-- > 1;) std::swap(order[i], order[random.integer(0, i)]);
  return order;
}

ValueId Trial::input(const Ints& shape, float low, float high) {
  return input(shape, [&](const Ints& stored) { return random.floats(stored, low, high); });
}

ValueId Trial::input(const Ints& shape, const std::function<Tensor(const Ints&)>& make) {
  Ints order = random.chance(0.3F) ? permutation(shape.size()) : first_integers(shape.size());
  if (shape.size() > 2 && random.chance(0.5F)) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  Ints stored = permuted(shape, order);
  const int64_t axis = shape.empty() || random.chance(0.7F) ? -1 : random.integer(0, std::ssize(shape) - 1);
  const auto step = random.pick<int64_t>({1, 1, 2, -1});
  if (axis >= 0) stored[axis] = stored[axis] * std::abs(step) + 1;
  ValueId x = plain_input(make(stored));
  if (axis >= 0)
    x = step > 0 ? ops::slice(*this, x, axis, 1, INT64_MAX, step) : ops::slice(*this, x, axis, -1, 0, step);
  return ops::transpose(*this, x, inverse_permutation(order));
}

ValueId Trial::with_epilogue(ValueId x) {
  using enum ops::Unary::Function;
  if (random.chance(0.3F)) x = ops::add(*this, input(shape(x).sizes()), x);
  if (random.chance(0.4F)) return x;
  const auto function = random.pick({relu, clip, leaky_relu, hard_swish, swish, gelu, elu});
  return ops::unary(*this, function, x, function == clip ? -0.5F : 0.3F, 6);
}

void Trial::output(ValueId value) {
  const size_t axes = rank(value);
  if (axes > 0 && element(value) == ElementType::f32 && random.chance(0.3F)) {
    Ints other = shape(value).sizes();
    const int64_t axis = random.integer(0, std::ssize(other) - 1);
    other[axis] = random.integer(1, 3);
    value = ops::concat(*this, {input(other), value, weights(other)}, axis);
  }
  if (axes > 2 && random.chance(0.4F)) {
    value = ops::to_channels_last(*this, value, axes);
  } else if (random.chance(0.2F)) {
    value = ops::transpose(*this, value, permutation(axes));
  }
  graph().add_output(format("output{}", graph().outputs().size()), value);
}

::testing::AssertionResult Trial::agrees(double tolerance, int inferences) {
  const size_t outputs = graph().outputs().size();
  std::vector<Inference> runs;
  for (int run = 0; run < inferences; ++run) {
    Inference inference{values_};
    for (Tensor& input : inference.inputs)
      input = run == 0 || input.type() != ElementType::f32 ? input : random.floats(input.shape());
    std::vector<Tensor> arguments = inference.inputs;
    for (size_t i = 0; i < graph().states().size(); ++i)
      arguments.push_back(run == 0 ? graph().states()[i].initial : runs.back().expected[outputs + i]);
    inference.expected = evaluate(graph(), arguments);
    runs.push_back(std::move(inference));
  }

  const Graph folded = rewrite(graph(), {});
  for (const kernels::Isa isa : kernels::supported_isas()) {
    if (kernels::has_byte_dot(isa) && !is_quantized) continue;
    if (traits.has_spare_adders && isa < kernels::Isa::avx2) continue;
    for (const int threads : {1, 3}) {
      traits.isa = isa;
      const auto device = make_cpu_device(threads, traits);
      const auto program = device->compile(folded);
      const auto execution = program->instantiate(std::make_shared<Arena>());
      steps_.clear();
      for (const StepInfo& step : execution->steps()) {
        if (step.kernel == "reference")
          return ::testing::AssertionFailure() << step.op << " has no kernel\n" << to_string(graph());
        steps_.push_back(step.op + ":" +
                         step.kernel.substr(0, step.kernel.rfind("_" + to_string(kernels::without_byte_dot(isa)))));
      }
      all_steps_ += join(steps_, "\n") + "\n";
      chains_ = std::max(chains_, static_cast<const cpu::CpuBlock&>(*program).fixed->schedule().chains.size());
      for (const Inference& inference : runs) {
        if (auto result = matches(*execution, inference, outputs, threads == 1, tolerance, *this); !result) {
          return result << format(" on {} with {} threads\n{}\n{}", isa, threads, steps_, graph());
        }
      }
    }
  }
  if (!graph().states().empty()) return ::testing::AssertionSuccess();

  // Weights that were packed before any size was known, and a binding that is left over from other sizes.
  const auto device = make_cpu_device(random.pick({1, 3}), traits);
  const auto program = device->compile(with_open_inputs(folded, random));
  const auto execution = program->instantiate(std::make_shared<Arena>());
  for (int round = 0; round < 2; ++round) {
    bind_to_other_sizes(*execution, values_, random);
    execution->bind(refs_to(runs[0].inputs));
    if (auto result = matches(*execution, runs[0], outputs, round == 0, tolerance, *this); !result) {
      return result << format(" with open sizes on {}\n{}", traits.isa, graph());
    }
  }
  return ::testing::AssertionSuccess();
}

ops::Window random_window(Random& random, size_t rank) {
  ops::Window window = ops::Window::of(Ints(rank, 1));
  for (size_t axis = 0; axis < rank; ++axis) {
    window.kernel[axis] = random.integer(1, rank == 3 ? 2 : 4);
    window.strides[axis] = random.pick<int64_t>({1, 1, 2, 3});
    window.dilations[axis] = random.pick<int64_t>({1, 1, 2});
    window.pads_before[axis] = random.pick<int64_t>({0, 0, 1, 3});
    window.pads_after[axis] = random.pick<int64_t>({0, 0, 1, 2});
  }
  return window;
}

std::string run_trials(int count, const std::function<void(Trial&)>& build, double tolerance, int inferences) {
  std::string steps;
  for (int seed = 1; seed <= count && !::testing::Test::HasFailure(); ++seed) {
    Trial trial(seed);
    build(trial);
    EXPECT_TRUE(trial.agrees(tolerance, inferences)) << "seed " << seed;
    steps += join(trial.steps(), "\n") + "\n";
  }
  return steps;
}

}  // namespace brink::testing
