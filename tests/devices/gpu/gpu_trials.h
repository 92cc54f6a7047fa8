#pragma once

#include "compile/device_options.h"
#include "devices/cpu/harness.h"

namespace brink::testing {

/// Checks the GPU device against the reference evaluator. The parameter is the setting GPU_KERNELS, so the kernels for
/// real GPUs run too, whatever the hardware.
class Gpu : public ::testing::TestWithParam<const char*> {
 protected:
  std::unique_ptr<Device> device(bool counters = false) const;
  /// Without a node that the device objects to. Unless the graph has a state, one execution with open sizes then
  /// also goes to other sizes and back; on a simulator it stays at the trial's own.
  ::testing::AssertionResult agrees(Trial& trial, double tolerance = 1e-5, int inferences = 1);
  /// With the seeds 1 to `count`, or a part of them on a simulator.
  void trials(int count, const std::function<void(Trial&)>& build, double tolerance = 1e-5, int inferences = 1);
  bool ran(const std::string& step) const { return std::count(steps.begin(), steps.end(), step) > 0; }
  bool is_tiled() const { return std::string(GetParam()) == "tiled"; }

  std::string precision = "f32";
  /// All that ran in this test, as "Conv:product_tiled".
  std::vector<std::string> steps;

 private:
  ::testing::AssertionResult agrees_with_open_sizes(Trial& trial, const Graph& fixed, double tolerance);

  std::unique_ptr<Device> gpu_;
  std::string gpu_precision_;
};

/// Sometimes an addend, which may be broadcast, and then sometimes one of the cheap activations.
ValueId with_cheap_ending(Trial& t, ValueId x);
/// `shape` with some axes dropped or of one element.
Ints fewer_elements(Trial& t, Ints shape);
/// One axis is long enough for vectors, and sometimes for a whole group.
Ints shape_with_long_axis(Trial& t, int64_t least_rank = 1);

}  // namespace brink::testing
