#pragma once

#include "execute/executable.h"
#include "execute/execution.h"
#include "execute/output_buffer.h"

namespace brink {

/// The state of one request. Each is either here, as a tensor, or inside the execution of a device that holds state.
class StateStore {
 public:
  /// Takes the name and the initial value of each.
  template <class States>
  explicit StateStore(const States& states) {
    for (const auto& state : states) add(state.name, state.initial);
  }

  /// A copy.
  Tensor get(size_t index) const;
  /// Shares `value`, which nobody may write to any more. Throws InvalidArgument if its type or shape is wrong.
  void set(size_t index, const Tensor& value);
  void reset(size_t index) { set(index, states_[index].initial); }

  /// The value, fetched back from an execution that holds it.
  const Tensor& fetch(size_t index);
  /// The same for all of them.
  std::span<const Tensor> fetch();
  /// Gives the states at `indices`, which have been fetched, the tensors of `next` to share; or throws and takes none.
  void commit(std::span<const size_t> indices, TensorRefs next);
  /// The same for all of them.
  void commit(TensorRefs next) { commit(all_, next); }
  /// Leaves those states with `execution`, as its states 0, 1 and so on. It must live until they are fetched or handed
  /// on.
  void hand_to(Execution& execution, std::span<const size_t> indices);

 private:
  struct Holder {
    Execution* execution = nullptr;
    size_t index = 0;
  };

  struct State {
    std::string name;
    Tensor initial;
  };

  void add(const std::string& name, const Tensor& initial);
  bool fits(size_t index, const Tensor& value) const;

  std::vector<State> states_;
  std::vector<size_t> all_;
  std::vector<Tensor> values_;
  /// Where fetch() reads to.
  std::vector<OutputBuffer> buffers_;
  std::vector<Holder> holders_;
};

}  // namespace brink
