#include "ops/core/operands.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"

namespace brink {

void Inputs::refuse_missing(size_t index) { throw InvalidModel("input {} is missing", index); }

const Tensor& Inputs::operator[](size_t index) const {
  const Tensor* tensor = constant(index);
  if (tensor == nullptr) throw Unsupported("input {} must be a constant", index);
  return *tensor;
}

std::optional<Ints> Inputs::integers(size_t index) const {
  const Tensor* tensor = constant(index);
  return tensor != nullptr ? std::optional(to_integers(*tensor)) : std::nullopt;
}

bool Inputs::all_constant() const {
  return std::all_of(facts_.begin(), facts_.end(), [](const Fact* fact) { return fact == nullptr || fact->constant; });
}

bool Inputs::all_ranked() const {
  return std::all_of(facts_.begin(), facts_.end(),
                     [](const Fact* fact) { return fact == nullptr || fact->type.shape.is_ranked(); });
}

Tensor& Outputs::operator[](size_t index) {
  Tensor& tensor = tensors_.at(index);
  if (!tensor) tensor = Tensor(element(index), shape(index));
  return tensor;
}

}  // namespace brink
