#pragma once

#include <functional>

#include "openvino/core/model.hpp"

// The two passes that give a model state.
namespace ov {
namespace pass {

class MakeStateful {
 public:
  /// From an input's name to an output's. Each state has the two names, joined.
  explicit MakeStateful(const std::map<std::string, std::string>& pairs) : pairs_(pairs) {}
  bool run_on_model(const std::shared_ptr<Model>& model);

 private:
  std::map<std::string, std::string> pairs_;
};

class LowLatency2 {
 public:
  explicit LowLatency2(bool use_const_initializer = true) : starts_from_zeros_(use_const_initializer) {}
  bool run_on_model(const std::shared_ptr<Model>& model);

 private:
  bool starts_from_zeros_;
};

class Manager {
 public:
  template <class Pass, class... Arguments>
  std::shared_ptr<Pass> register_pass(Arguments&&... arguments) {
    auto pass = std::make_shared<Pass>(std::forward<Arguments>(arguments)...);
    passes_.emplace_back([pass](const std::shared_ptr<Model>& model) { pass->run_on_model(model); });
    return pass;
  }
  bool run_passes(const std::shared_ptr<Model>& model) {
    for (const auto& pass : passes_) pass(model);
    return !passes_.empty();
  }

 private:
  std::vector<std::function<void(const std::shared_ptr<Model>&)>> passes_;
};

}  // namespace pass
}  // namespace ov
