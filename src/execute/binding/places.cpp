#include <algorithm>

#include "base/numbers.h"
#include "execute/binding/binder.h"
#include "execute/binding/loops.h"
#include "ops/movement/concat.h"
#include "ops/movement/transpose.h"

// Where the values of a block lie: the part of Binder that hands out views and buffers.
namespace brink {
namespace {

bool has_packing(const View& view, const Order& order, Packing packing) {
  if (packing == Packing::dense) return view.is_dense(order);
  return packing == Packing::any || order.empty() || view.has_unit_stride(order.back());
}

int64_t bytes_of(ElementType type, const Ints& shape) {
  return checked_multiply(product(shape), static_cast<int64_t>(size_of(type)));
}

}  // namespace

Address Binder::add_buffer(int64_t bytes) {
  auto& own = tasks_[current_].buffers;
  if (buffers_taken_ == own.size()) {
    buffers_.emplace_back();
    own.push_back(static_cast<std::int32_t>(buffers_.size() - 1));
  }
  const Address address{own[buffers_taken_++]};
  buffers_[address.buffer] = {.bytes = bytes, .is_constant = bytes < 0};
  return address;
}

std::pair<Address, std::byte*> Binder::add_constant(ElementType type, const Ints& shape) {
  const Address address = add_buffer(-1);
  Buffer& buffer = buffers_[address.buffer];
  buffer.own_data.resize(bytes_of(type, shape));
  buffer.data = buffer.own_data.data();
  return {address, buffer.own_data.data()};
}

View Binder::temporary(ElementType type, Ints shape, const Order& order) {
  const Address address = add_buffer(bytes_of(type, shape));
  return View::dense(address, type, std::move(shape), order);
}

View Binder::filled(ElementType type, Ints shape, double value) {
  const auto [address, data] = add_constant(type, shape);
  const int64_t bytes = bytes_of(type, shape);
  if (bytes > 0) convert_elements(ElementType::f64, &value, type, data, 1);
  for (auto done = static_cast<int64_t>(size_of(type)); done < bytes; done *= 2)
    std::copy_n(data, std::min(done, bytes - done), data + done);
  const Order order = row_major(shape.size());
  return View::dense(address, type, std::move(shape), order);
}

Address Binder::weights(const Tensor& tensor) {
  const Address address = add_buffer(-1);
  buffers_[address.buffer].data = tensor.data();
  return address;
}

View Binder::dense_in(std::int32_t buffer, ValueId value) const {
  const std::int32_t state = buffer < std::ssize(in_place_) ? in_place_[buffer] : -1;
  const auto axis = state >= 0 ? block_->in_place[state].growth_axis : std::nullopt;
  if (!axis) return View::dense({buffer}, element(value), shape(value), row_major(rank(value)));
  Ints room = shape(value);
  // A binding for which the room is too small only tells how much is needed, and is never run.
  const int64_t length = std::exchange(room[*axis], std::max(room[*axis], capacities_[state]));
  return View::dense({buffer}, element(value), std::move(room), row_major(rank(value))).sliced(*axis, 0, length);
}

View Binder::view(ValueId value) {
  if (!value) return {};
  if (const View* known = read(Role::view, value)) return *known;
  if (stored_type(value) != element(value)) return in_stored_type(value, dense_in(value.index, value));
  return dense_in(value.index, value);
}

View Binder::view(ValueId value, const Order& order, Packing packing) {
  if (!value) return {};
  const View source = view(value);
  View result = packed(source, order, packing, value);
  // Later readers probably want the same layout.
  if (result.address != source.address && !is_constant(source)) write(Role::view, value, result);
  return result;
}

View Binder::packed(const View& source, const Order& order, Packing packing, ValueId value) {
  if (has_packing(source, order, packing) || source.size() == 0) return source;
  if (is_constant(source)) return packed_constant(source, order);
  View copy = temporary(source.type, source.shape, order);
  reorder(source, copy, value);
  return copy;
}

View Binder::packed_constant(const View& source, const Order& order) {
  const auto [address, data] = add_constant(source.type, source.shape);
  View copy = View::dense(address, source.type, source.shape, order);
  StridedCopy(source, copy).run(host_data(source.address.buffer) + source.address.bytes, data);
  return copy;
}

void Binder::copy(const View& from, const View& to) {
  if (to.size() == 0 || from.coincides_with(to)) return;
  const bool is_first = !entry_;
  emit_copy(from, to);
  if (is_first && entry().kernel.text().empty()) entry().kernel = "copy";
  entry().copied_bytes += 2 * static_cast<double>(to.size()) * static_cast<double>(size_of(to.type));
}

void Binder::reorder(const View& from, const View& to, ValueId value) {
  if (to.size() == 0 || from.coincides_with(to)) return;
  as_reorder(value, to.type, to.shape, [&] { copy(from, to); });
}

View Binder::output(ValueId value, const Order& order, Packing packing) {
  std::optional<View> place = reserve(value, order, 0);
  if (!place || !has_packing(*place, order, packing)) place = temporary(stored_type(value), shape(value), order);
  write(Role::view, value, *place);
  return *std::move(place);
}

std::optional<View> Binder::place_of(ValueId value, const Order& /*order*/) {
  const std::int32_t buffer = sink_buffers_[value.index];
  return buffer >= 0 ? std::optional(dense_in(buffer, value)) : std::nullopt;
}

/// The place that is set aside for a value, if any. A Concat takes the order of the first part that is computed.
std::optional<View> Binder::reserve(ValueId value, const Order& order, int depth) {
  constexpr int kDeepest = 256;
  const ValueInfo& info = block_->value(value);
  const bool is_concat = info.producer && block_->steps[*info.producer].node().op.is<ops::Concat>();
  if (const View* known = is_concat ? read(Role::reservation, value) : nullptr) return *known;
  std::optional<View> place = place_of(value, order);
  if (!place && info.destination && depth <= kDeepest) {
    const Node& node = block_->steps[*info.destination].node();
    const ValueId whole = node.outputs[0];
    if (node.op.is<ops::Concat>()) {
      place = reserve_in_concat(value, order, depth);
    } else if (const auto* transpose = node.op.as<ops::Transpose>()) {
      const Ints inverse = inverse_permutation(transpose->permutation);
      if (const auto outer = reserve(whole, permuted(inverse, order), depth + 1)) place = outer->transposed(inverse);
    } else {
      tasks_[current_].sizes_read.push_back(*info.destination);
      const Ints sizes = shape(value);
      const auto reshaped = View::dense({}, {}, sizes, order).reshaped(shape(whole));
      if (const auto outer = reshaped ? reserve(whole, reshaped->order(), depth + 1) : std::nullopt)
        place = outer->reshaped(sizes);
    }
  }
  if (place && is_concat) write(Role::reservation, value, *place);
  return place;
}

std::optional<View> Binder::reserve_in_concat(ValueId part, const Order& order, int depth) {
  // Copying a decoder's new keys costs less than binding their product again at each length.
  constexpr int64_t kLeastMovingBytes = 16 << 10;
  const size_t step = block_->value(part).destination.value();
  const Node& concat = block_->steps[step].node();
  const ValueId whole = concat.outputs[0];
  const Ints sizes = shape(part);
  if (!block_->fact(whole).type.shape.is_static() && bytes_of(element(part), sizes) < kLeastMovingBytes)
    return std::nullopt;

  tasks_[current_].sizes_read.push_back(step);
  std::optional<View> place = reserve(whole, order, depth + 1);
  if (!place) {
    place = temporary(stored_type(whole), shape(whole), order);
    write(Role::reservation, whole, *place);
  }
  const size_t axis = concat.op.as<ops::Concat>()->axis.in(sizes.size());
  return place->sliced(axis, start_in_concat(part, axis), sizes[axis]);
}

/// Found for all the parts at once, since a Concat may have thousands.
int64_t Binder::start_in_concat(ValueId part, size_t axis) {
  const auto step = block_->value(part).destination;
  if (part_starts_[part.index].binding != binding_) {
    int64_t start = 0;
    for (const ValueId input : block_->steps[step.value()].node().inputs) {
      PartStart& known = part_starts_[input.index];
      if (known.binding != binding_ && block_->value(input).destination == step) known = {binding_, start};
      start += fact(input).type.shape[axis].value();
    }
  }
  return part_starts_[part.index].start;
}

}  // namespace brink
