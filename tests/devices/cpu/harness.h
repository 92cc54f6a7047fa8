#pragma once

#include "compile/device.h"
#include "execute/cpu/traits.h"
#include "graph/builder.h"
#include "ops/layers/window.h"
#include "support/tensors.h"

namespace brink::testing {

/// Builds a random graph, and compares the CPU device with the reference evaluator on it.
class Trial : public Builder {
 public:
  explicit Trial(std::uint64_t seed) : Builder(*new Graph), random(seed), owned_(&graph()) {}

  /// A new input of that shape, reached through a random transposition and slice, so that its layout is anyone's guess.
  ValueId input(const Ints& shape, float low = -1, float high = 1);
  /// The same, with the values that `make` gives for a shape.
  ValueId input(const Ints& shape, const std::function<Tensor(const Ints&)>& make);
  ValueId plain_input(const Tensor& value);
  const std::vector<Tensor>& input_values() const { return values_; }
  ValueId weights(const Ints& shape, float low = -1, float high = 1) {
    return constant(random.floats(shape, low, high));
  }
  /// Usually weights, sometimes an input.
  ValueId parameter(const Ints& shape) { return random.chance(0.85F) ? weights(shape) : input(shape); }
  /// Sizes on both sides of every vector width.
  int64_t channels() {
    return random.chance(0.5F) ? random.integer(1, 20) : random.pick<int64_t>({8, 16, 24, 31, 32, 33, 48, 64, 70, 83});
  }
  Ints sizes(size_t rank, int64_t most);
  Ints permutation(size_t rank);
  /// Sometimes a residual, then sometimes an activation.
  ValueId with_epilogue(ValueId x);

  /// Makes the value an output: as it is, transposed, or as part of a Concat.
  void output(ValueId value);

  /// On every instruction set, with one thread and with three, for some inferences in a row. Each tensor ends or begins
  /// at a page that cannot be touched. No step may fall back to the reference. Then once more, compiled with open
  /// sizes.
  ::testing::AssertionResult agrees(double tolerance = 1e-5, int inferences = 1);
  /// After agrees(): the steps on the widest instruction set, as "Conv:winograd_4x4".
  const std::vector<std::string>& steps() const { return steps_; }
  /// After agrees(): whether any instruction set chose such a kernel.
  bool ever_ran(std::string_view kernel) const { return all_steps_.find(kernel) != std::string::npos; }
  /// After agrees(): how many chains of steps ran in bands.
  size_t chains() const { return chains_; }

  /// Compares a result with the expected one, as the members below say.
  ::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) const;

  Random random;
  /// If set, each element's tolerance is relative to its own entry here, and not to the largest element.
  Tensor terms;
  /// Lets a few results of 8 or 16 bits be off by one, and adds the instruction sets that only integers use.
  bool is_quantized = false;
  /// What the device is told of the processor, but for the instruction set. The same on every machine.
  CpuTraits traits{.cache_bytes = 1 << 20, .has_spare_adders = false};

 private:
  std::unique_ptr<Graph> owned_;
  std::vector<Tensor> values_;
  std::vector<std::string> steps_;
  std::string all_steps_;
  size_t chains_ = 0;
};

/// Most of the sizes of the inputs are left open, and now and then a rank.
Graph with_open_inputs(const Graph& graph, Random& random);

ops::Window random_window(Random& random, size_t rank);

/// Runs `count` trials with the seeds 1, 2 and so on. Returns all the steps that they ran, one on each line.
std::string run_trials(int count, const std::function<void(Trial&)>& build, double tolerance = 1e-5,
                       int inferences = 1);

}  // namespace brink::testing
