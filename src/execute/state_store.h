#pragma once

#include "execute/executable.h"
#include "execute/execution.h"
#include "execute/journal.h"
#include "execute/output_buffer.h"
#include "execute/state_value.h"
#include "ops/core/input_size.h"

namespace brink {

/// What a request must know of one of its model's states.
struct StateSpec {
  struct Growth {
    size_t axis = 0;
    Shape shape;
    /// Its sizes while it is empty.
    std::vector<InputSize> empty_shape;
    /// If not, inferences only replace it whole or leave it alone.
    bool is_appended = true;
    int64_t max_length = INT64_MAX;
  };

  std::string name;
  Tensor initial;
  std::optional<Growth> growth = {};
};

/// The state of one request. Each is either here, or inside the execution of a device that holds state.
class StateStore {
 public:
  explicit StateStore(std::vector<StateSpec> specs);

  std::span<const StateSpec> specs() const { return specs_; }

  // For the caller of the request. Those that throw InvalidArgument have then changed nothing.

  /// A copy.
  Tensor get(size_t index) const;
  /// Throws unless the state can take a value of that type and shape.
  void require_fit(size_t index, const Tensor& value) const;
  /// Shares `value`, which nobody may write to any more.
  void set(size_t index, const Tensor& value);
  void reset(size_t index);
  /// Of a growing state.
  int64_t length(size_t index) const;
  void truncate(std::span<const size_t> indices, int64_t length);
  void copy_from(const StateStore& source);

  // For an inference.

  /// Gives the growing states that are empty the sizes that go with these inputs.
  void shape_empty_states(TensorRefs inputs);
  /// The value as a dense tensor, fetched back from an execution that holds it.
  const Tensor& fetch(size_t index);
  void fetch_all();
  /// For a block that works on the state in place.
  StateValue& in_place(size_t index) { return values_[index]; }
  /// StateValue::make_room(), within the state's limit.
  const Tensor& make_room(size_t index, const Ints& shape, bool may_have_spare);
  Journal& journal() { return journal_; }
  /// Gives the states at `indices`, which no execution holds, the values of `next`; or throws and takes none.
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

  bool fits(size_t index, const Tensor& value) const;
  std::string type_text(size_t index) const;
  void require_within_limit(size_t index, std::span<const int64_t> shape) const;
  /// A tensor with the present type and shape.
  const Tensor& like(size_t index) const;

  std::vector<StateSpec> specs_;
  std::vector<size_t> all_;
  std::vector<StateValue> values_;
  /// Where fetch() reads to.
  std::vector<OutputBuffer> buffers_;
  std::vector<Holder> holders_;
  Journal journal_;
};

}  // namespace brink
