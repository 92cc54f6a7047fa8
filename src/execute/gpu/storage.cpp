// The part of GpuBinder that decides what holds a tensor: a temporary, a form of a weight, or the binding itself.
#include <algorithm>

#include "execute/gpu/bind/bind.h"

namespace brink::gpu {

GpuBinder::Storage& GpuBinder::storage_of(Address address) {
  storage_.resize(buffer_count());
  return storage_[address.buffer];
}

Address GpuBinder::add_storage(Storage storage) {
  const Address address = add_buffer(-1);
  storage_of(address) = std::move(storage);
  return address;
}

void GpuBinder::require_space(const View& view) const {
  const int64_t bytes = bytes_in(view);
  if (view.size() <= kMostElements && bytes <= machine_->hardware().largest_buffer_bytes) return;
  const std::string purpose = format("a tensor {}{}", view.type, view.shape);
  machine_->context().require_buffer(bytes, purpose);
  refuse_elements(view.type, view.shape);
}

View GpuBinder::temporary(ElementType type, Ints shape, const Order& order) {
  View view = Binder::temporary(type, std::move(shape), order);
  require_space(view);
  storage_of(view.address) = {.type = type, .shape = view.shape, .node = step_ != nullptr ? &step_->node() : nullptr};
  return view;
}

View GpuBinder::uploaded(Tensor tensor) {
  View view = View::dense({}, tensor.type(), tensor.shape(), row_major(tensor.rank()));
  view.address = add_storage({.constant = std::move(tensor)});
  return view;
}

Address GpuBinder::zeros(size_t bytes) { return add_storage({&weights_->zeros(static_cast<int64_t>(bytes))}); }

Address GpuBinder::attribute(const Node& node, size_t argument, const Tensor& data, ElementType type) {
  return add_storage({&weights_->attribute(&node, argument, data, type)});
}

std::optional<WeightId> GpuBinder::weight_in(const View& view) const {
  const std::int32_t buffer = view.address.buffer;
  return buffer < std::ssize(block().values) ? block().values[buffer].weight : std::nullopt;
}

void GpuBinder::find_moving_weights(const Step& step) {
  for (const Node& node : step.nodes) {
    for (const ValueId input : node.inputs) {
      const auto producer = input && !is_fixed_[input.index] ? block().value(input).producer : std::nullopt;
      if (!producer || *producer == current_task() || constant(input) != nullptr) continue;
      if (const View source = view(input); weight_in(source)) moving_weights_.push_back(source.address.buffer);
    }
  }
}

/// A form of any other view would be another one for each size, and stay for good.
bool GpuBinder::is_fixed_weight(const View& view) const {
  if (!weight_in(view)) return false;
  if (!block().is_open) return true;
  for (size_t axis = 0; axis < view.rank() && step_ != nullptr && !has_fixed_sizes(*step_); ++axis) {
    if (view.strides[axis] == 0 && view.shape[axis] > 1) return false;
  }
  return std::ranges::count(moving_weights_, view.address.buffer) == 0;
}

void GpuBinder::put_on_device(Address address) {
  const auto weight = weight_in({address});
  if (!weight || storage_[address.buffer].shared != nullptr) return;
  const ValueId value{address.buffer};
  const View row = View::dense({}, stored_type(value), {constant(value)->size()}, {0});
  require_space(row);
  storage_[address.buffer].shared = &weights_->form(*weight, *constant(value), row, std::array{Copy{row, row}});
}

View GpuBinder::rearranged(View layout, std::span<const Copy> copies, ValueId value) {
  const View& source = copies.front().from;
  if (is_fixed_weight(source)) {
    require_space(layout);
    layout.address =
        add_storage({&weights_->form(*weight_in(source), *constant({source.address.buffer}), layout, copies)});
    return layout;
  }
  layout.address = temporary(layout.type, layout.shape, row_major(layout.rank())).address;
  as_reorder(value, source.type, layout.shape, [&] {
    for (auto [from, to] : copies) {
      to.address.buffer = layout.address.buffer;
      copy(from, to);
    }
  });
  return layout;
}

View GpuBinder::reordered(const View& source, const Order& order, ElementType type, ValueId value) {
  const View layout = View::dense({}, type, source.shape, order);
  return rearranged(layout, std::array{Copy{source, layout}}, value);
}

View GpuBinder::packed_constant(const View& source, const Order& order) {
  return reordered(source, order, source.type);
}

View GpuBinder::reshaped(const View& source, const Ints& shape) {
  if (const auto same = source.reshaped(shape)) return *same;
  return reordered(source, row_major(source.rank()), source.type).reshaped(shape).value();
}

/// The host narrows what it knows as it uploads it. An input or a state is narrowed for the first step that reads it.
View GpuBinder::in_stored_type(ValueId value, View given) {
  if (constant(value) != nullptr) {
    given.type = real();
    return given;
  }
  View narrow = reordered(given, row_major(given.rank()), real(), value);
  set_view(value, narrow);
  return narrow;
}

View GpuBinder::exact_view(ValueId value) {
  const Tensor* known = constant(value);
  if (known == nullptr || stored_type(value) == known->type()) return view(value);
  const View weight = View::dense({value.index}, real(), shape(value), row_major(rank(value)));
  return weight_in(weight) ? reordered(weight, row_major(weight.rank()), known->type()) : uploaded(known->clone());
}

View GpuBinder::beside(const Step& step, const View& y, ValueId value) {
  View operand = view(value);
  // With open sizes the order of y may change, and a weight would need a form for each.
  if (has_fixed_sizes(step) && is_fixed_weight(operand)) {
    Ints aligned = operand.shape;
    aligned.insert(aligned.begin(), y.rank() - operand.rank(), 1);
    operand = packed(operand.reshaped(aligned).value(), y.order(), Packing::dense);
  }
  return operand.broadcast_to(y.shape);
}

}  // namespace brink::gpu
