#include "execute/state_store.h"

#include <algorithm>

namespace brink {

StateStore::StateStore(std::vector<StateSpec> specs)
    : specs_(std::move(specs)), buffers_(specs_.size()), holders_(specs_.size()) {
  for (const StateSpec& spec : specs_) {
    all_.push_back(values_.size());
    values_.emplace_back(spec.initial, spec.growth ? spec.growth->axis : 0);
  }
}

bool StateStore::fits(size_t index, const Tensor& value) const {
  const auto& [name, initial, growth] = specs_[index];
  if (!value || value.type() != initial.type()) return false;
  if (!growth) return value.shape() == initial.shape();
  return std::ranges::equal(growth->shape.dims(), value.shape(),
                            [](const Dim& dim, int64_t size) { return dim.known().value_or(size) == size; });
}

std::string StateStore::type_text(size_t index) const {
  const auto& [name, initial, growth] = specs_[index];
  return growth ? format("{}{}", initial.type(), growth->shape) : to_string(initial);
}

const Tensor& StateStore::like(size_t index) const {
  return specs_[index].growth ? values_[index].tensor() : specs_[index].initial;
}

void StateStore::require_within_limit(size_t index, std::span<const int64_t> shape) const {
  const auto& growth = specs_[index].growth;
  if (!growth || shape[growth->axis] <= growth->max_length) return;
  throw InvalidArgument(
      "state '{}' would have the length {}, past the limit of {}; it keeps its length of {}\n"
      "  hint: truncate or reset the state, or compile with a higher limit",
      specs_[index].name, shape[growth->axis], growth->max_length, values_[index].length());
}

Tensor StateStore::get(size_t index) const {
  const Holder& holder = holders_[index];
  if (holder.execution == nullptr) return values_[index].copy();
  Tensor value(specs_[index].initial.type(), specs_[index].initial.shape());
  holder.execution->read_state(holder.index, value.data());
  return value;
}

void StateStore::require_fit(size_t index, const Tensor& value) const {
  if (!fits(index, value))
    throw InvalidArgument("state '{}' must be {}, but is given {}", specs_[index].name, type_text(index), value);
  require_within_limit(index, value.shape());
}

void StateStore::set(size_t index, const Tensor& value) {
  require_fit(index, value);
  if (const Holder& holder = holders_[index]; holder.execution != nullptr) {
    holder.execution->write_state(holder.index, value.data());
  } else {
    values_[index].share(value);
  }
}

void StateStore::reset(size_t index) {
  const StateSpec& spec = specs_[index];
  spec.growth ? values_[index].clear(spec.initial.shape()) : set(index, spec.initial);
}

int64_t StateStore::length(size_t index) const {
  if (specs_[index].growth) return values_[index].length();
  throw InvalidArgument("state '{}' does not grow: it is always {}", specs_[index].name, type_text(index));
}

void StateStore::truncate(std::span<const size_t> indices, int64_t length) {
  for (const size_t index : indices) {
    if (length >= 0 && length <= this->length(index)) continue;
    throw InvalidArgument("state '{}' has the length {}, and cannot be cut back to {}", specs_[index].name,
                          this->length(index), length);
  }
  for (const size_t index : indices) values_[index].truncate(length);
}

void StateStore::copy_from(const StateStore& source) {
  if (&source == this) return;
  if (!std::ranges::equal(specs_, source.specs_, {}, &StateSpec::name, &StateSpec::name)) {
    throw InvalidArgument(
        "the two requests have different states\n  hint: copy from a request of the same model, with the same options");
  }
  for (const size_t index : all_) require_fit(index, source.like(index));
  const auto axis_of = [](const StateSpec& spec) {
    return spec.growth ? std::optional(spec.growth->axis) : std::nullopt;
  };
  for (const size_t index : all_) {
    const bool are_here = holders_[index].execution == nullptr && source.holders_[index].execution == nullptr;
    if (are_here && axis_of(specs_[index]) == axis_of(source.specs_[index])) {
      values_[index].assign(source.values_[index]);
    } else {
      set(index, source.get(index));
    }
  }
}

void StateStore::shape_empty_states(TensorRefs inputs) {
  for (const size_t index : all_) {
    const auto& growth = specs_[index].growth;
    if (!growth || values_[index].length() > 0) continue;
    Ints shape;
    for (const auto& [factor, input, axis] : growth->empty_shape)
      shape.push_back(input ? checked_multiply(factor, inputs[*input]->shape().at(axis)) : factor);
    if (!std::ranges::equal(shape, values_[index].tensor().shape())) values_[index].clear(shape);
  }
}

const Tensor& StateStore::fetch(size_t index) {
  if (Holder& holder = holders_[index]; holder.execution != nullptr) {
    Tensor& value = buffers_[index].acquire(specs_[index].initial.type(), specs_[index].initial.shape());
    holder.execution->read_state(holder.index, value.data());
    values_[index].share(value);
    holder = {};
  }
  return values_[index].dense();
}

void StateStore::fetch_all() {
  for (const size_t index : all_) fetch(index);
}

const Tensor& StateStore::make_room(size_t index, const Ints& shape, bool may_have_spare) {
  require_within_limit(index, shape);
  const auto& growth = specs_[index].growth;
  return values_[index].make_room(shape, growth && may_have_spare ? growth->max_length : 0);
}

void StateStore::commit(std::span<const size_t> indices, TensorRefs next) {
  for (size_t i = 0; i < indices.size(); ++i) {
    const size_t index = indices[i];
    if (!fits(index, *next[i]))
      throw InvalidModel("state '{}' is {}, but its next value is {}", specs_[index].name, type_text(index), *next[i]);
    require_within_limit(index, next[i]->shape());
  }
  for (size_t i = 0; i < indices.size(); ++i) values_[indices[i]].advance(*next[i]);
  journal_.clear();
}

void StateStore::hand_to(Execution& execution, std::span<const size_t> indices) {
  for (size_t i = 0; i < indices.size(); ++i) {
    const size_t index = indices[i];
    if (holders_[index].execution == &execution) continue;
    execution.write_state(i, fetch(index).data());
    values_[index].drop();
    holders_[index] = {&execution, i};
  }
}

}  // namespace brink
