#include "execute/gpu/device_weights.h"

#include <bit>
#include <cmath>

#include "base/half.h"
#include "base/numbers.h"
#include "execute/binding/loops.h"

namespace brink::gpu {
namespace {

/// Keys start with a weight's id, or with one of these.
enum : int64_t { kAttributeKey = -1, kZerosKey = -2 };
using Key = SmallVector<int64_t, 48>;

std::string_view text_of(const Key& key) {
  return {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)};
}

int64_t first_element(const View& view) { return view.address.bytes / static_cast<int64_t>(size_of(view.type)); }

View with_type(View view, ElementType type) {
  view.address.bytes = first_element(view) * static_cast<int64_t>(size_of(type));
  view.type = type;
  return view;
}

Tensor rearranged_on_host(const Tensor& data, int64_t count, std::span<const Copy> copies) {
  const Order order = row_major(copies[0].from.rank());
  if (count == data.size() && copies[0].from.size() == count && copies[0].from.is_dense(order) &&
      copies[0].to.is_dense(order)) {
    return data;
  }
  Tensor result(data.type(), {count});
  for (const Copy& copy : copies) {
    if (copy.to.size() == 0) continue;
    const View from = with_type(copy.from, data.type());
    const View to = with_type(copy.to, data.type());
    StridedCopy(from, to).run(data.data() + from.address.bytes, result.data() + to.address.bytes);
  }
  return result;
}

}  // namespace

Tensor stored_as(const Tensor& tensor, ElementType type, Machine& machine) {
  if (tensor.type() == type) return tensor;
  if (tensor.type() != ElementType::f32 || type != machine.real) return converted(tensor, type);
  Tensor result(ElementType::f16, tensor.shape());
  auto* bits = reinterpret_cast<std::uint16_t*>(result.data());
  bool is_cut = false;
  for (const float value : tensor.values<float>()) {
    const bool is_beyond = std::isfinite(value) && std::abs(value) > kLargestF16;
    is_cut = is_cut || is_beyond;
    *bits++ = to_f16(is_beyond ? std::copysign(kLargestF16, value) : value);
  }
  if (is_cut) machine.notify("GPU has limited constants of the model to 65504, the largest f16");
  return result;
}

SharedBuffer DeviceWeights::upload(const Tensor& tensor, ElementType type) const {
  const Tensor stored = stored_as(tensor, type, *machine_);
  return machine_->context().allocate(static_cast<int64_t>(stored.size_bytes()), "weights", stored.data());
}

const Buffer& DeviceWeights::form(WeightId id, const Tensor& data, const View& layout, std::span<const Copy> copies) {
  Key key{id, static_cast<int64_t>(layout.type), layout.size()};
  for (const auto& [from, to] : copies) {
    if (to.size() == 0) continue;
    // Merged loops are the same however the shape is written.
    const Loops loops = merged(loops_over({&from, &to}, to.order()));
    key.insert(key.end(), {first_element(from), first_element(to), std::ssize(loops)});
    for (const Loop& loop : loops) key.insert(key.end(), {loop.size, loop.steps[0], loop.steps[1]});
  }
  return *buffers_.get(text_of(key),
                       [&] { return upload(rearranged_on_host(data, layout.size(), copies), layout.type); });
}

const Buffer& DeviceWeights::attribute(const void* node, size_t argument, const Tensor& data, ElementType type) {
  const Key key{kAttributeKey, reinterpret_cast<std::intptr_t>(node), static_cast<int64_t>(argument),
                static_cast<int64_t>(type)};
  return *buffers_.get(text_of(key), [&] { return upload(data, type); });
}

const Buffer& DeviceWeights::zeros(int64_t bytes) {
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(bytes)));
  return *buffers_.get(text_of({kZerosKey, size}),
                       [&] { return upload(Tensor(ElementType::u8, {size}), ElementType::u8); });
}

}  // namespace brink::gpu
