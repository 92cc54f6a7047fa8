#include "ops/indexing/non_zero.h"

#include "base/numbers.h"
#include "ops/core/elements.h"

namespace brink::ops {

ElementTypes NonZero::element_types(const Inputs&) const { return {ElementType::i64}; }
Shapes NonZero::shapes(const Inputs& in) const { return {Shape{static_cast<int64_t>(in.rank(0)), Dim::unknown()}}; }

void NonZero::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor truths = converted(in[0], ElementType::boolean);
  Ints position(truths.rank());
  Ints coordinates;
  int64_t count = 0;
  for (int64_t i = 0; i < truths.size(); ++i, brink::advance(position, truths.shape())) {
    if (truths.data()[i] == std::byte{0}) continue;
    coordinates.insert(coordinates.end(), position.begin(), position.end());
    ++count;
  }
  out.set(0, transposed(from_integers(ElementType::i64, {count, std::ssize(position)}, coordinates), {1, 0}));
}

}  // namespace brink::ops
