#include "formats/ir/read/node_reader.h"

#include <algorithm>

#include "formats/ir/element_types.h"

namespace brink::formats::ir {

ValueId NodeReader::operator[](size_t index) const {
  if (!has(index) || !inputs[index]) throw InvalidModel("input {} is missing", index);
  return inputs[index];
}

Ints NodeReader::axes(size_t index) const {
  Ints axes = known_integers(b, (*this)[index], "axes");
  for (int64_t& axis : axes) axis = static_cast<int64_t>(Axis(axis).in(b.rank((*this)[0])));
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

ElementType NodeReader::element(std::string_view attribute, std::optional<std::string_view> fallback) const {
  const auto type = parse_type(data.text(attribute, fallback));
  if (!type) data.refuse(attribute);
  return is_half(*type) ? ElementType::f32 : *type;
}

std::optional<double> single_number(const Builder& b, ValueId x) {
  const Tensor* tensor = b.constant_value(x);
  return tensor != nullptr && tensor->size() == 1 ? std::optional(real_at(*tensor, 0)) : std::nullopt;
}

ValueId widened(Builder& b, ValueId x) {
  // Per-channel constants become plain ones, so that readers can look at them. Weights wait for constant folding.
  constexpr int64_t kMostChannels = 1 << 14;
  if (!x || !is_half(b.element(x))) return x;
  const Tensor* constant = b.constant_value(x);
  if (constant != nullptr && constant->size() <= kMostChannels)
    return b.constant(converted(*constant, ElementType::f32));
  return ops::cast(b, x, ElementType::f32);
}

}  // namespace brink::formats::ir
