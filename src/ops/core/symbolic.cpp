#include "ops/core/symbolic.h"

#include <algorithm>

#include "ops/core/elements.h"

namespace brink::ops {

bool is_short(const Shape& shape) {
  return shape.is_static() && shape.element_count().value() <= kMostSymbolicElements;
}

bool all_known(const Dims& elements) {
  return std::all_of(elements.begin(), elements.end(), [](const Dim& element) { return element.is_known(); });
}

int64_t wrapped_to(ElementType type, int64_t value) {
  if (type == ElementType::i64) return value;
  if (type == ElementType::boolean) return value != 0 ? 1 : 0;
  const size_t unused_bits = 64 - 8 * size_of(type);
  const std::uint64_t raised = static_cast<std::uint64_t>(value) << unused_bits;
  return is_unsigned(type) ? static_cast<int64_t>(raised >> unused_bits) : static_cast<int64_t>(raised) >> unused_bits;
}

std::optional<Dims> strided_elements(const Dims& elements, const Ints& shape, const Ints& strides, int64_t offset) {
  const int64_t count = product(shape);
  if (count > kMostSymbolicElements) return std::nullopt;
  Dims result;
  result.reserve(count);
  Ints position(shape.size());
  for (int64_t i = 0; i < count; ++i, brink::advance(position, shape)) {
    result.push_back(elements[offset + offset_of(position, strides)]);
  }
  return result;
}

std::optional<Dims> broadcast_elements(const Inputs& in, size_t input, const Shape& shape) {
  auto elements = in.dims(input);
  if (!elements || in.shape(input) == shape) return elements;
  if (!is_short(shape)) return std::nullopt;
  if (shape.element_count() == 0) return Dims{};
  const Ints sizes = shape.sizes();
  return strided_elements(*elements, sizes, broadcast_strides(in.shape(input).sizes(), sizes));
}

}  // namespace brink::ops
