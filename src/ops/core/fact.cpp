#include "ops/core/fact.h"

#include "base/numbers.h"
#include "base/text.h"

namespace brink {

std::string to_string(const TensorType& type) { return format("{}{}", type.element, type.shape); }

TensorType type_of(const Tensor& tensor) { return {tensor.type(), tensor.shape()}; }

Fact Fact::of(Tensor constant) {
  TensorType type = type_of(constant);
  return {std::move(type), std::move(constant)};
}

std::optional<Dims> Fact::dims() const {
  if (!constant) return symbolic;
  if (is_float(constant.type()) || constant.size() > kMostSymbolicElements) return std::nullopt;
  if (constant.type() == ElementType::i64) {
    const auto* first = reinterpret_cast<const int64_t*>(constant.data());
    return std::optional<Dims>(std::in_place, first, first + constant.size());
  }
  const Ints values = to_integers(constant);
  return Dims(values.begin(), values.end());
}

}  // namespace brink
