#pragma once

#include "execute/counters/observer.h"
#include "execute/counters/profile.h"
#include "execute/stages/stages.h"

namespace brink {

/// How counters and observers see a stage that runs on the host.
struct HostStep {
  HostStep(const Function& function, const Stage& stage, std::string_view op, std::string kernel)
      : info{.op = std::string(op), .kernel = std::move(kernel), .origins = stage.origins} {
    for (const ValueId result : stage.results) probes.push_back(probe_of(function.values[result.index]));
    if (stage.results.empty()) return;
    info.result = function.fact(stage.results.front()).type;
    info.precision = info.result->element;
  }

  /// 0 without counters.
  size_t key_in(Profile* profile) const {
    return profile != nullptr ? profile->add_steps({&info, 1}, kHostName)[0] : 0;
  }

  StepInfo info;
  std::vector<Probe> probes;
};

/// Results that a runner holds itself.
class HeldResults {
 public:
  TensorRefs keep(std::vector<Tensor> results) {
    results_ = std::move(results);
    refs_ = refs_to(results_);
    return refs_;
  }

  /// The results, or what the observer replaces them by.
  TensorRefs shown(TensorRefs results, const HostStep& step, Observer* observer) {
    if (observer == nullptr) return results;
    std::vector<Tensor> tensors = copies_of(results);
    observer->show_results(step.probes, tensors, step.info, kHostName);
    return keep(std::move(tensors));
  }

 private:
  std::vector<Tensor> results_;
  std::vector<const Tensor*> refs_;
};

}  // namespace brink
