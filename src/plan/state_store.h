#pragma once

#include "plan/device.h"
#include "plan/executable.h"
#include "plan/output_buffer.h"

namespace brink {

/// The state of one request. It is either here, as tensors, or inside the execution of a device that holds state.
class StateStore {
 public:
  /// Uses only the names and initial values, which outlive the store.
  explicit StateStore(std::span<const State> states);

  /// A copy.
  Tensor get(size_t index) const;
  /// Shares `value`, which nobody may write to any more. Throws InvalidArgument if its type or shape is wrong.
  void set(size_t index, const Tensor& value);
  void reset(size_t index) { set(index, states_[index].initial); }

  /// The values, fetched back from an execution that holds them.
  std::span<const Tensor> fetch();
  /// Shares every tensor of `next`, or throws and takes none.
  void commit(TensorRefs next);
  /// Leaves the state with `execution`, which must live until fetch() or another hand_to().
  void hand_to(Execution& execution);

 private:
  bool fits(size_t index, const Tensor& value) const;

  std::span<const State> states_;
  std::vector<Tensor> values_;
  /// Where fetch() reads to.
  std::vector<OutputBuffer> buffers_;
  Execution* holder_ = nullptr;
};

}  // namespace brink
