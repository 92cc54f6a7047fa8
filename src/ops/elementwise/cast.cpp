#include "ops/elementwise/cast.h"

#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {
namespace {

Dim cast_size(const Dim& size, ElementType to) {
  if (size.is_known()) return wrapped_to(to, size.value());
  if (to == ElementType::boolean) return provably_different(size, 0) ? Dim(1) : Dim::unknown();
  const bool fits = size_of(to) >= sizeof(std::int32_t) && (!is_unsigned(to) || provably_at_most(0, size));
  return fits ? size : unknown_integer();
}

}  // namespace

ElementTypes Cast::element_types(const Inputs&) const { return {to}; }
Shapes Cast::shapes(const Inputs& in) const { return {in.shape(0)}; }

std::optional<Dims> Cast::symbolic_value(const Inputs& in) const {
  auto dims = in.dims(0);
  if (!dims || is_float(to)) return std::nullopt;
  for (Dim& dim : *dims) dim = cast_size(dim, to);
  return dims;
}

std::optional<size_t> Cast::carried_axis(const Inputs&, size_t, size_t axis) const { return axis; }

std::string Cast::attributes() const { return AttributeText().add("to", to).text(); }

void Cast::evaluate(const Inputs& in, Outputs& out) const { out.set(0, converted(in[0], to)); }

}  // namespace brink::ops
