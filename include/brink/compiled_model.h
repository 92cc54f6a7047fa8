#pragma once

#include "brink/request.h"
#include "brink/tensor_info.h"

namespace brink {

struct CompileOptions {
  /// How many threads one inference may use. 0 means one for each usable core.
  int threads = 0;
  /// Times every step, for Request::counters().
  bool counters = false;
};

/// A model made ready for one device. Any number of threads may use it at once, and copies share it.
class CompiledModel {
 public:
  /// The device's name, as available_devices() spells it.
  const std::string& device() const;
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::vector<TensorInfo>& states() const;

  /// A request costs its state and activations, never a copy of the weights. It keeps the compiled model alive.
  Request create_request() const;

 private:
  friend class Model;
  friend class Request;
  struct Impl;
  explicit CompiledModel(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace brink
