#include "plan/state_store.h"

namespace brink {

StateStore::StateStore(std::span<const State> states) : states_(states) {
  for (const State& state : states) values_.push_back(state.initial);
}

bool StateStore::fits(size_t index, const Tensor& value) const {
  const Tensor& initial = states_[index].initial;
  return value && value.type() == initial.type() && value.shape() == initial.shape();
}

Tensor StateStore::get(size_t index) const {
  if (holder_ == nullptr) return values_[index].clone();
  Tensor value(states_[index].initial.type(), states_[index].initial.shape());
  holder_->read_state(index, value.data());
  return value;
}

void StateStore::set(size_t index, const Tensor& value) {
  if (!fits(index, value)) {
    throw InvalidArgument("state '{}' must be {}, but is given {}", states_[index].name, states_[index].initial, value);
  }
  if (holder_ == nullptr) {
    values_[index] = value;
  } else {
    holder_->write_state(index, value.data());
  }
}

std::span<const Tensor> StateStore::fetch() {
  if (holder_ == nullptr) return values_;
  buffers_.resize(states_.size());
  for (size_t i = 0; i < states_.size(); ++i) {
    Tensor& value = buffers_[i].acquire(states_[i].initial.type(), states_[i].initial.shape());
    holder_->read_state(i, value.data());
    values_[i] = value;
  }
  holder_ = nullptr;
  return values_;
}

void StateStore::commit(TensorRefs next) {
  for (size_t i = 0; i < states_.size(); ++i) {
    if (fits(i, *next[i])) continue;
    throw InvalidModel("state '{}' is {}, but its next value is {}", states_[i].name, states_[i].initial, *next[i]);
  }
  for (size_t i = 0; i < states_.size(); ++i) values_[i] = *next[i];
}

void StateStore::hand_to(Execution& execution) {
  if (holder_ == &execution) return;
  fetch();
  for (size_t i = 0; i < states_.size(); ++i) execution.write_state(i, values_[i].data());
  for (Tensor& value : values_) release(value);
  holder_ = &execution;
}

}  // namespace brink
