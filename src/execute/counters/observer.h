#pragma once

#include "execute/execution.h"

namespace brink {

/// One tensor of the user's model, as a run has just computed it.
struct Observation {
  std::string_view name;
  /// In the source's layout, and in the type that the device stores. It may be kept, but not written to.
  Tensor value;
  /// What the integers stand for, if that is known. Its axis is the source's.
  std::shared_ptr<const Quantization> quantization;
  /// The step that computed it. Null if it is only another view of an earlier value.
  const StepInfo* step = nullptr;
  std::string_view device;
  /// The iteration of each Loop around it, outermost first.
  std::span<const int64_t> iterations;
  /// The same elements have just been shown under another name.
  bool is_alias = false;
  bool can_replace = false;
};

/// Sees the tensors of the program that really runs: those that survive simplification and fusion, which it does not
/// change. Inputs, constants and states are not shown. A name may be shown twice, before and after a change of layout.
/// Only one tensor is copied out at a time.
class Observer {
 public:
  virtual ~Observer() = default;

  /// A tensor that is not wanted under any of its names is not copied out.
  virtual bool wants(std::string_view /*name*/) const { return true; }
  /// Returns nothing, or a tensor of the same type and shape for the later steps to read in its place.
  virtual Tensor see(const Observation& observation) = 0;

  // The rest is for the executor.

  bool wants_any(std::span<const SourceName> names) const;
  /// Shows `value` under each name that is wanted. Returns the first replacement, in the layout of `value`.
  Tensor show(const Probe& probe, const Tensor& value, const StepInfo* step, std::string_view device, bool can_replace);
  /// Shows the results of a node that ran on the host, and replaces them in place.
  void show_results(std::span<const Probe> probes, std::span<Tensor> results, const StepInfo& step,
                    std::string_view device);

  /// Counts the iterations of a Loop for as long as it lives. It does nothing without an observer.
  class LoopScope {
   public:
    explicit LoopScope(Observer* observer) : observer_(observer) {
      if (observer_ != nullptr) observer_->iterations_.push_back(-1);
    }
    LoopScope(const LoopScope&) = delete;
    LoopScope& operator=(const LoopScope&) = delete;
    ~LoopScope() {
      if (observer_ != nullptr) observer_->iterations_.pop_back();
    }
    void begin_iteration() const {
      if (observer_ != nullptr) ++observer_->iterations_.back();
    }

   private:
    Observer* observer_;
  };

 private:
  Ints iterations_;
};

/// Runs an execution and shows its probes. Of one without probes it shows `output_probes`, one for each output.
void run_observed(Execution& execution, std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                  std::span<const Probe> output_probes, std::string_view device, Observer& observer);

}  // namespace brink
