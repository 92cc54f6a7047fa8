#pragma once

#include "brink/precision.h"
#include "calibration/host_run.h"
#include "execute/counters/observer.h"

namespace brink::precision {

/// Compares tensors of the program that runs with those of the same name in a float model, sample by sample.
class Meter final : public Observer {
 public:
  /// `reference` is simplified. With `is_unrounded` it is no float model of its own, so it cannot tell what is clipped.
  Meter(Graph reference, bool is_unrounded);

  /// Gives `value` a name to be observed by, if the reference has its equal. finish() fills in `figures`.
  void watch(Graph& graph, ValueId value, TensorPrecision& figures);
  /// The same for an output, which needs no observer.
  void watch_output(const Graph& graph, size_t index, TensorPrecision& figures);

  void start(Device& host);
  /// Call these before and after the observed run of each sample.
  void begin_sample(const std::vector<Tensor>& inputs);
  void end_sample(TensorRefs outputs);
  void finish();

  bool wants(std::string_view name) const override { return by_name_.contains(name); }
  Tensor see(const Observation& observation) override;

 private:
  struct Gauge {
    TensorPrecision* figures;
    /// Among the reference's results.
    size_t expected;
    calibration::Noise noise = {};
    int64_t clipped = 0;
    int64_t count = 0;
    bool has_this_sample = false;
  };

  /// The reference's floats that equal the value, in the value's own layout.
  ValueId equal_in_reference(const Graph& graph, ValueId value);
  /// A value of the reference, dequantised if need be. None for integers that stand for nothing.
  ValueId as_reals(ValueId own, const Graph& graph, ValueId namesake);
  size_t tap(ValueId value);
  void add(Gauge& gauge, const Tensor& stored);

  Graph reference_;
  bool is_unrounded_;
  std::map<std::string, std::pair<ValueId, Ints>> reference_names_;
  ValueIds taps_;
  std::map<std::string, Gauge, std::less<>> by_name_;
  std::map<size_t, Gauge> by_output_;
  std::unique_ptr<calibration::HostRun> run_;
  TensorRefs expected_;
};

}  // namespace brink::precision
