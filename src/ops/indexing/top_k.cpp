#include "ops/indexing/top_k.h"

#include <algorithm>

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {

ElementTypes TopK::element_types(const Inputs& in) const { return {in.element(0), ElementType::i64}; }

Shapes TopK::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  const size_t along = axis.in(x.rank());
  require_integer(in, 1);
  require_single(in, 1);
  const auto given = in.dims(1);
  const Dim k = given ? given->front() : Dim::unknown();
  if (provably_at_most(x[along] + 1, k)) throw InvalidModel("k is {}, but axis {} has {} elements", k, along, x[along]);
  return Shapes(2, with_size(x, along, k));
}

std::optional<size_t> TopK::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  return axis_if(input == 0 && input_axis != axis.in(in.rank(0)), input_axis);
}

std::string TopK::attributes() const { return AttributeText().axis(axis, -1).flag("smallest", !largest).text(); }

void TopK::evaluate(const Inputs& in, Outputs& out) const {
  const size_t along = axis.in(in.rank(0));
  const Lines inputs(in[0].shape(), along);
  const Lines outputs(out.shape(0), along);
  const Ints keys = order_keys(in[0]);
  for (int64_t line = 0; line < inputs.count(); ++line) {
    const int64_t* first = &keys[inputs.at(line, 0)];
    Ints order = first_integers(inputs.length);
    std::partial_sort(order.begin(), order.begin() + outputs.length, order.end(), [&](int64_t a, int64_t b) {
      const int64_t left = first[a * inputs.inner];
      const int64_t right = first[b * inputs.inner];
      return left == right ? a < b : (left > right) == largest;
    });
    for (int64_t i = 0; i < outputs.length; ++i) {
      copy_elements(in[0], inputs.at(line, order[i]), out[0], outputs.at(line, i));
      out[1].values<int64_t>()[outputs.at(line, i)] = order[i];
    }
  }
}

}  // namespace brink::ops
