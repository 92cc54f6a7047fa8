#include "execute/state_store.h"

namespace brink {

void StateStore::add(const std::string& name, const Tensor& initial) {
  all_.push_back(states_.size());
  states_.push_back({name, initial});
  values_.push_back(initial);
  buffers_.emplace_back();
  holders_.emplace_back();
}

bool StateStore::fits(size_t index, const Tensor& value) const {
  const Tensor& initial = states_[index].initial;
  return value && value.type() == initial.type() && value.shape() == initial.shape();
}

Tensor StateStore::get(size_t index) const {
  const Holder& holder = holders_[index];
  if (holder.execution == nullptr) return values_[index].clone();
  Tensor value(states_[index].initial.type(), states_[index].initial.shape());
  holder.execution->read_state(holder.index, value.data());
  return value;
}

void StateStore::set(size_t index, const Tensor& value) {
  if (!fits(index, value)) {
    throw InvalidArgument("state '{}' must be {}, but is given {}", states_[index].name, states_[index].initial, value);
  }
  if (const Holder& holder = holders_[index]; holder.execution != nullptr) {
    holder.execution->write_state(holder.index, value.data());
  } else {
    values_[index] = value;
  }
}

const Tensor& StateStore::fetch(size_t index) {
  if (Holder& holder = holders_[index]; holder.execution != nullptr) {
    Tensor& value = buffers_[index].acquire(states_[index].initial.type(), states_[index].initial.shape());
    holder.execution->read_state(holder.index, value.data());
    values_[index] = value;
    holder = {};
  }
  return values_[index];
}

std::span<const Tensor> StateStore::fetch() {
  for (const size_t index : all_) fetch(index);
  return values_;
}

void StateStore::commit(std::span<const size_t> indices, TensorRefs next) {
  for (size_t i = 0; i < indices.size(); ++i) {
    if (fits(indices[i], *next[i])) continue;
    const State& state = states_[indices[i]];
    throw InvalidModel("state '{}' is {}, but its next value is {}", state.name, state.initial, *next[i]);
  }
  for (size_t i = 0; i < indices.size(); ++i) values_[indices[i]] = *next[i];
}

void StateStore::hand_to(Execution& execution, std::span<const size_t> indices) {
  for (size_t i = 0; i < indices.size(); ++i) {
    const size_t index = indices[i];
    if (holders_[index].execution == &execution) continue;
    execution.write_state(i, fetch(index).data());
    release(values_[index]);
    holders_[index] = {&execution, i};
  }
}

}  // namespace brink
