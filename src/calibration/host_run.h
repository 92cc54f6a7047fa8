#pragma once

#include "compile/device.h"
#include "execute/executable.h"
#include "execute/state_store.h"
#include "ops/random/generator.h"

namespace brink::calibration {

/// Runs that are compared have to draw the same random numbers.
inline constexpr std::uint64_t kSeed = 0;

/// A graph that is compiled for the device that calibration runs on, with one line of inferences.
class HostRun {
 public:
  /// Its results are the graph's outputs and then `taps`. `host` must outlive it.
  HostRun(Graph graph, Device& host, const ValueIds& taps = {});

  /// They last until the next call.
  TensorRefs run(const std::vector<Tensor>& inputs) {
    return random_.during([&] { return runner_->run(refs_to(inputs)); });
  }
  /// Back to the initial state, for another pass.
  void restart();

 private:
  StateStore state_;
  ops::RandomGenerator random_{kSeed};
  std::unique_ptr<Executable> executable_;
  std::unique_ptr<Runner> runner_;
};

/// Sums the error of one tensor over samples.
struct Noise {
  double signal = 0;
  double error = 0;

  /// A result of another shape counts as lost.
  void add(const Tensor& reference, const Tensor& result);
  /// The power of the error over that of the signal; infinite if either is not a number.
  double ratio() const;
  double snr_db() const;
};

/// The error of a model's outputs: that of the worst. Labels and counts are judged only if there are no floats.
class OutputNoise {
 public:
  explicit OutputNoise(const Graph& graph);

  /// What comes after the outputs is ignored.
  void add(TensorRefs reference, TensorRefs results);
  double ratio() const;

 private:
  /// By output.
  std::map<size_t, Noise> judged_;
};

}  // namespace brink::calibration
