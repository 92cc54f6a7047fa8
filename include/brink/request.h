#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <string_view>

#include "brink/counters.h"
#include "brink/tensor.h"

namespace brink {

/// One line of inferences, with its own inputs, outputs and state. Use it from one thread at a time.
/// Once it has seen a set of input shapes, running on them again allocates nothing.
class Request {
 public:
  Request(Request&& other) noexcept;
  Request& operator=(Request&& other) noexcept;
  /// Waits for an inference that is still running.
  ~Request();

  /// Shares the tensor's elements, which are read by each inference from now on and never written.
  void set_input(std::string_view name, const Tensor& tensor);
  void set_input(std::size_t index, const Tensor& tensor);
  /// Lets go of every input, so that its memory can be freed. The next inference needs them all anew.
  void clear_inputs();

  /// If it throws, the state is as it was, and there are no outputs.
  void infer();

  /// Starts the model's random numbers anew. Each inference draws others, and one seed gives the same series of them on
  /// every device. Without a seed, only the nodes that have their own repeat their series.
  void set_seed(std::uint64_t seed);

  /// The results of the last inference. The references last until the next one starts. To keep a result, copy the
  /// Tensor, which copies no elements: no inference overwrites a tensor that the caller still holds.
  const std::vector<Tensor>& outputs() const;
  const Tensor& output(std::string_view name) const;
  const Tensor& output(std::size_t index) const;

  /// Starts infer() on another thread. There `on_done` is called with what infer() threw, or null; it may use the
  /// request, and start it again. Until then the request refuses everything but waiting and cancelling.
  void start(std::function<void(std::exception_ptr)> on_done = {});
  /// Waits until the inference and its callback have ended, and throws what either threw.
  void wait();
  /// The same, but returns false if `timeout` passes first.
  bool wait_for(std::chrono::nanoseconds timeout);
  /// Any thread may call this, and it returns at once. A running inference stops before its next step, and throws an
  /// Error of the kind `cancelled`; if it has no step left, it succeeds. Later inferences are not affected.
  void cancel();

  /// Gives back the working memory on the host, which is as large as the largest inputs so far needed. The next
  /// inference takes what it needs. States and outputs stay.
  void release_memory();

  /// A copy of the state's value.
  Tensor state(std::string_view name) const;
  /// Copies the value, which has the state's type and shape. A growing state takes any sizes that it leaves open.
  void set_state(std::string_view name, const Tensor& value);
  void reset_state(std::string_view name);
  void reset_state();
  /// How much a growing state holds along its axis. Without a name: the longest of those that inferences append to.
  std::int64_t state_length(std::string_view name) const;
  std::int64_t state_length() const;
  /// Keeps the first `length` positions of a growing state, and copies nothing. Without a name: of all those that
  /// inferences append to. If one is shorter, it throws and none changes.
  void truncate_state(std::string_view name, std::int64_t length);
  void truncate_state(std::int64_t length);
  /// Gives this request every state of `source`, a request of a model with the same states, on any device.
  void copy_state_from(const Request& source);
  /// Writes every state to a file, which any request of the same model can load, on any device.
  void save_state(const std::string& path) const;
  /// If the file is damaged or is another model's, it throws and the state is as it was.
  void load_state(const std::string& path);

  /// The steps in the order they ran, and then the source nodes that were fused or folded. Covers the inferences since
  /// reset_counters(). Needs CompileOptions::counters.
  std::vector<Counter> counters() const;
  /// The microseconds that each executed step of counters() took in the last inference.
  std::vector<double> last_step_times() const;
  void reset_counters();

 private:
  friend class CompiledModel;
  friend struct RequestAccess;
  class Impl;
  explicit Request(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace brink
