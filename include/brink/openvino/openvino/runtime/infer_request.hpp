#pragma once

#include <chrono>
#include <exception>
#include <functional>

#include "openvino/runtime/properties.hpp"
#include "openvino/runtime/tensor.hpp"

namespace brink::compat {
class LoadedNetwork;
class Runner;
}  // namespace brink::compat

namespace ov {

/// One of brink's counters. The times are the mean over the request's inferences.
struct ProfilingInfo {
  enum class Status { NOT_RUN, OPTIMIZED_OUT, EXECUTED };

  Status status;
  std::chrono::microseconds real_time;
  std::chrono::microseconds cpu_time;
  std::string node_name;
  std::string exec_type;
  std::string node_type;
};

class VariableState {
 public:
  VariableState() = default;
  VariableState(std::shared_ptr<::brink::compat::Runner> runner, std::string name)
      : runner_(std::move(runner)), name_(std::move(name)) {}

  std::string get_name() const { return name_; }
  /// What is written into it counts, until the next inference starts.
  Tensor get_state() const;
  void set_state(const Tensor& state);
  void reset();

 private:
  std::shared_ptr<::brink::compat::Runner> runner_;
  std::string name_;
};

class CompiledModel;

/// Copies are the same request. Its tensors stay in place from one inference to the next, unless an output grows.
class InferRequest {
 public:
  InferRequest() = default;
  explicit InferRequest(std::shared_ptr<::brink::compat::Runner> runner) : runner_(std::move(runner)) {}

  explicit operator bool() const { return runner_ != nullptr; }
  bool operator==(const InferRequest& other) const { return runner_ == other.runner_; }
  bool operator!=(const InferRequest& other) const { return runner_ != other.runner_; }
  CompiledModel get_compiled_model() const;

  Tensor get_tensor(const std::string& name);
  Tensor get_tensor(const Output<const Node>& port);
  Tensor get_input_tensor();
  Tensor get_input_tensor(std::size_t index);
  Tensor get_output_tensor();
  Tensor get_output_tensor(std::size_t index);
  void set_tensor(const std::string& name, const Tensor& tensor);
  void set_tensor(const Output<const Node>& port, const Tensor& tensor);
  void set_input_tensor(const Tensor& tensor);
  void set_input_tensor(std::size_t index, const Tensor& tensor);
  void set_output_tensor(const Tensor& tensor);
  void set_output_tensor(std::size_t index, const Tensor& tensor);

  void infer();
  void start_async();
  /// These also wait for the callback, and throw what the inference threw.
  void wait();
  bool wait_for(std::chrono::milliseconds timeout);
  void cancel();
  /// It is called on the request's thread after each start_async(), and may start the next.
  void set_callback(std::function<void(std::exception_ptr)> callback);

  std::vector<VariableState> query_state();
  void reset_state();
  std::vector<ProfilingInfo> get_profiling_info() const;

 private:
  std::shared_ptr<::brink::compat::Runner> runner_;
};

class CompiledModel {
 public:
  CompiledModel() = default;
  explicit CompiledModel(std::shared_ptr<const ::brink::compat::LoadedNetwork> loaded) : loaded_(std::move(loaded)) {}

  explicit operator bool() const { return loaded_ != nullptr; }
  InferRequest create_infer_request() const;

  const std::vector<Output<const Node>>& inputs() const;
  const std::vector<Output<const Node>>& outputs() const;
  const Output<const Node>& input() const;
  const Output<const Node>& input(std::size_t index) const;
  const Output<const Node>& input(const std::string& name) const;
  const Output<const Node>& output() const;
  const Output<const Node>& output(std::size_t index) const;
  const Output<const Node>& output(const std::string& name) const;

  Any get_property(const std::string& key) const;
  template <class T>
  T get_property(const Property<T>& key) const {
    return get_property(key.name()).template as<T>();
  }

 private:
  std::shared_ptr<const ::brink::compat::LoadedNetwork> loaded_;
};

}  // namespace ov
