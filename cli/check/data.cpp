#include "check/data.h"

#include <algorithm>

#include "base/errors.h"
#include "console.h"
#include "data/inputs.h"
#include "data/sound.h"
#include "noise.h"

namespace brink::cli {
namespace {

/// Enough for a state to be written, read, and moved on several times.
constexpr int64_t kStepsWithState = 8;
/// Small, and a multiple of the usual networks' strides.
constexpr int64_t kOpenSize = 64;
constexpr int64_t kMostSteps = 1'000'000;

struct GivenData {
  /// One for each input of the tested model, or empty.
  std::vector<Tensor> tensors;
  bool has_steps_axis = false;
};

std::vector<TensorInfo> with_steps_axis(std::vector<TensorInfo> inputs) {
  for (TensorInfo& input : inputs) {
    if (input.shape) input.shape->insert(input.shape->begin(), {.symbol = kStepsSymbol});
  }
  return inputs;
}

/// The tested model's inputs, each as the reference declares it.
std::vector<TensorInfo> as_in_reference(std::vector<TensorInfo> inputs, const std::vector<TensorInfo>& theirs) {
  for (TensorInfo& input : inputs) {
    for (const TensorInfo& other : theirs) {
      if (other.name == input.name || (inputs.size() == 1 && theirs.size() == 1)) input = other;
    }
  }
  return inputs;
}

GivenData read_given(const Arguments& arguments, const Model& tested, const Model* reference) {
  std::optional<Error> first_error;
  for (const Model* model : {&tested, reference}) {
    if (model == nullptr) break;
    const std::vector<TensorInfo> inputs = as_in_reference(tested.inputs(), model->inputs());
    for (const bool has_steps_axis : {false, true}) {
      try {
        const std::vector<TensorInfo> expected = has_steps_axis ? with_steps_axis(inputs) : inputs;
        return {open_inputs(arguments.all("-i"), expected, habits_of(*model, arguments)).whole(), has_steps_axis};
      } catch (const Error& error) {
        if (!first_error) first_error = error;
      }
    }
  }
  throw Error(*first_error);
}

int64_t steps_in(const GivenData& data, const std::vector<TensorInfo>& inputs) {
  std::optional<int64_t> steps;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& tensor = data.tensors[i];
    if (!tensor) continue;
    if (tensor.rank() == 0 || tensor.shape()[0] == 0 || steps.value_or(tensor.shape()[0]) != tensor.shape()[0]) {
      throw InvalidArgument("input '{}' is given {}, but every array needs the same number of steps, at least 1",
                            inputs[i].name, tensor);
    }
    steps = tensor.shape()[0];
  }
  return steps.value_or(1);
}

Tensor step_of(const Tensor& steps, size_t step) {
  const size_t bytes = steps.size_bytes() / steps.shape()[0];
  return Tensor::copy_of(steps.type(), {steps.shape().begin() + 1, steps.shape().end()},
                         {steps.data() + step * bytes, bytes});
}

}  // namespace

Samples samples_for_check(const Arguments& arguments, const Model& tested, const Model* reference) {
  const GivenData given = read_given(arguments, tested, reference);
  const auto asked = arguments.integer("--steps", 1, kMostSteps);
  int64_t steps = asked.value_or(tested.states().empty() ? 1 : kStepsWithState);
  if (given.has_steps_axis) {
    const int64_t held = steps_in(given, tested.inputs());
    if (asked > held) throw InvalidArgument("--steps {}: the data holds only {}", *asked, held);
    steps = asked.value_or(held);
  }
  std::vector<Tensor> first = given.tensors;
  fill_with_noise(first, tested.inputs(), kOpenSize);
  if (steps > 1) note("running {} steps", steps);

  return {static_cast<size_t>(steps), [given, first](size_t step) {
            Sample sample{first};
            std::uint64_t seed = step;
            for (size_t i = 0; i < first.size(); ++i) {
              if (given.tensors[i] && given.has_steps_axis) sample.inputs[i] = step_of(given.tensors[i], step);
              if (!given.tensors[i] && step > 0) sample.inputs[i] = noise(first[i].type(), first[i].shape(), seed);
            }
            return sample;
          }};
}

}  // namespace brink::cli
