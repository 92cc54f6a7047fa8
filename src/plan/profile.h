#pragma once

#include <chrono>
#include <map>

#include "brink/request.h"
#include "plan/device.h"

namespace brink {

/// The times of one request's steps. Plans come and go; the same step of several plans is one entry.
class Profile {
 public:
  /// Returns what record() knows each step by.
  std::vector<size_t> add_steps(std::span<const StepInfo> steps, const std::string& device);
  void record(size_t step, double seconds);

  /// The nodes of a body that was never entered did not run, but were not folded either. Returns its key for enter().
  size_t add_body(const Graph& body);
  void enter(size_t body) { bodies_[body].entered = true; }

  void count_inference() { ++inferences_; }
  void reset();
  /// `source_nodes` are all the nodes of the user's model.
  std::vector<Counter> report(const Origins& source_nodes) const;

 private:
  struct Step {
    StepInfo info;
    std::string device;
    double seconds = 0;
    bool ran = false;
  };
  struct Body {
    std::vector<std::string> nodes;
    bool entered = false;
  };

  std::vector<Step> steps_;
  std::map<std::string, size_t> step_by_key_;
  /// The steps that ran, by when they first did.
  std::vector<size_t> order_;
  std::vector<Body> bodies_;
  int64_t inferences_ = 0;
};

/// Records the time until it goes out of scope, unless there is no profile.
class StepTimer {
 public:
  StepTimer(Profile* profile, size_t step) : profile_(profile), step_(step) {
    if (profile_ != nullptr) start_ = std::chrono::steady_clock::now();
  }
  StepTimer(const StepTimer&) = delete;
  StepTimer& operator=(const StepTimer&) = delete;
  ~StepTimer() {
    if (profile_ == nullptr) return;
    profile_->record(step_, std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
  }

 private:
  Profile* profile_;
  size_t step_;
  std::chrono::steady_clock::time_point start_;
};

/// What StepInfo says of a node that is run as it stands.
StepInfo step_of(const Graph& graph, const Node& node, std::string kernel);

}  // namespace brink
