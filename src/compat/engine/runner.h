#pragma once

#include <atomic>
#include <thread>

#include "compat/engine/loader.h"
#include "openvino/runtime/infer_request.hpp"

namespace brink::compat {

/// A request whose tensors stay in place from one inference to the next.
class Runner {
 public:
  using Callback = std::function<void(std::exception_ptr)>;

  explicit Runner(std::shared_ptr<const LoadedNetwork> loaded);

  const std::shared_ptr<const LoadedNetwork>& loaded() const { return loaded_; }
  /// Throws ov::Busy while an inference runs, as does all else that needs the tensors or the states.
  void require_idle() const;

  /// An open size is 0 until the tensor is set or computed.
  const ov::Tensor& tensor(Side side, size_t index) const;
  void set_tensor(Side side, size_t index, const ov::Tensor& tensor);

  void infer();
  void start();
  /// False if the time passes first. In the callback it returns at once.
  bool wait(std::optional<std::chrono::milliseconds> timeout);
  void cancel() { request_.cancel(); }
  /// It is given brink's own errors.
  void set_callback(Callback callback);

  /// What is written into the tensor counts, until the next inference starts.
  ov::Tensor shown_state(const std::string& name);
  Tensor state(const std::string& name) const;
  void set_state(const std::string& name, const Tensor& value);
  void reset_state(const std::string& name);

  std::vector<ov::ProfilingInfo> counters() const;

 private:
  void begin();
  void finish();
  void end_in_background(const std::exception_ptr& error);

  std::shared_ptr<const LoadedNetwork> loaded_;
  std::vector<ov::Tensor> tensors_[2];
  /// For each output, its position among brink's.
  std::vector<size_t> sources_;
  std::map<std::string, ov::Tensor> shown_states_;
  std::mutex callback_mutex_;
  std::shared_ptr<const Callback> callback_;
  std::atomic<bool> is_running_ = false;
  std::atomic<std::thread::id> callback_thread_;
  /// Last, since it waits for an inference and its callback, which use the rest.
  Request request_;
};

}  // namespace brink::compat
