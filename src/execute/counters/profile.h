#pragma once

#include <chrono>
#include <map>

#include "brink/counters.h"
#include "execute/counters/step_info.h"

namespace brink {

class SourceFlow;

/// The times of one request's steps. The same step of several bindings is one entry.
class Profile {
 public:
  /// Returns what record() knows each step by.
  std::vector<size_t> add_steps(std::span<const StepInfo> steps, const std::string& device);
  /// `step` has the work that it did this time.
  void record(size_t key, const StepInfo& step, double seconds);

  /// The nodes of a body that was never entered did not run, but were not folded either. `owner` is the key of the If
  /// or Loop. Returns the body's key for enter().
  size_t add_body(std::vector<std::string> nodes, size_t owner);
  void enter(size_t body) { bodies_[body].entered = true; }

  /// Called as an inference starts.
  void count_inference();
  void reset();
  std::vector<Counter> report(const SourceFlow& source) const;
  /// The microseconds of the last inference, for each executed step of report().
  std::vector<double> last_times() const;

 private:
  struct Totals {
    double seconds = 0;
    double last_seconds = 0;
    double flops = 0;
    double bytes = 0;
    int64_t runs = 0;
  };
  struct Step {
    StepInfo info;
    std::string device;
    Totals totals = {};
  };
  struct Body {
    std::vector<std::string> nodes;
    size_t owner = 0;
    bool entered = false;
  };

  std::vector<Counter> executed_counters() const;

  std::vector<Step> steps_;
  std::map<std::string, size_t> step_by_name_;
  /// The steps that ran, by when they first did.
  std::vector<size_t> order_;
  std::vector<Body> bodies_;
  int64_t inferences_ = 0;
};

/// Records the time until it goes out of scope, unless there is no profile.
class StepTimer {
 public:
  StepTimer(Profile* profile, size_t key, const StepInfo& step) : profile_(profile), key_(key), step_(&step) {
    if (profile_ != nullptr) start_ = std::chrono::steady_clock::now();
  }
  StepTimer(const StepTimer&) = delete;
  StepTimer& operator=(const StepTimer&) = delete;
  ~StepTimer() {
    if (profile_ == nullptr) return;
    profile_->record(key_, *step_, std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
  }

 private:
  Profile* profile_;
  size_t key_;
  const StepInfo* step_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace brink
