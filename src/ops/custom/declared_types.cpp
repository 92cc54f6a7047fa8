#include "ops/custom/declared_types.h"

#include <algorithm>

namespace brink::ops {
namespace {

/// Each mention of a name in a file is a symbol of its own, so sizes are compared as they print.
bool spelt_alike(const Dim& a, const Dim& b) { return to_string(a) == to_string(b); }
bool is_named(const Dim& dim) { return !dim.is_known() && to_string(dim).find('?') == std::string::npos; }
bool may_be_one_size(const Dim& a, const Dim& b) {
  return spelt_alike(a, b) || (!a.is_known() && !b.is_known() && !(is_named(a) && is_named(b)));
}

class Restater {
 public:
  Restater(const std::vector<std::optional<Shape>>& stated, const Inputs& actual) : stated_(stated), actual_(actual) {}

  Shape restated(const Shape& output) const {
    if (!output.is_ranked()) return output;
    if (output.is_static() && inputs_are_as_stated(false)) return output;
    for (size_t input = 0; input < stated_.size(); ++input) {
      if (!has_stated_rank(input)) continue;
      const Dims& stated = stated_[input]->dims();
      if (std::ranges::equal(stated, output.dims(), may_be_one_size)) return actual_.shape(input);
    }
    const bool has_batch =
        output.rank() > 0 && is_comparable(0) && stated_[0]->rank() > 0 && may_be_one_size(output[0], (*stated_[0])[0]);
    if (!inputs_are_as_stated(has_batch)) return Shape::unranked();
    Dims dims;
    for (const Dim& dim : output.dims()) dims.push_back(dim.is_known() ? dim : named_size(dim));
    if (has_batch) dims[0] = actual_.shape(0)[0];
    return dims;
  }

 private:
  bool has_stated_rank(size_t input) const {
    return input < stated_.size() && actual_.has(input) && stated_[input] && stated_[input]->is_ranked();
  }
  bool is_comparable(size_t input) const {
    return has_stated_rank(input) && actual_.shape(input).is_ranked() && actual_.rank(input) == stated_[input]->rank();
  }

  bool inputs_are_as_stated(bool but_for_batch) const {
    for (size_t input = 0; input < stated_.size(); ++input) {
      if (!stated_[input]) return false;
      if (!has_stated_rank(input)) continue;
      if (!is_comparable(input)) return false;
      for (size_t axis = but_for_batch ? 1 : 0; axis < actual_.rank(input); ++axis) {
        const Dim& stated = (*stated_[input])[axis];
        if (stated.is_known() && stated != actual_.shape(input)[axis]) return false;
      }
    }
    return true;
  }

  Dim named_size(const Dim& dim) const {
    for (size_t input = 0; is_named(dim) && input < stated_.size(); ++input) {
      for (size_t axis = 0; is_comparable(input) && axis < actual_.rank(input); ++axis) {
        if (spelt_alike(dim, (*stated_[input])[axis])) return actual_.shape(input)[axis];
      }
    }
    return Dim::unknown();
  }

  const std::vector<std::optional<Shape>>& stated_;
  const Inputs& actual_;
};

}  // namespace

OptionalTypes DeclaredTypes::outputs_for(const Inputs& actual) const {
  OptionalTypes types = outputs;
  for (std::optional<TensorType>& type : types) {
    if (type) type->shape = Restater(inputs, actual).restated(type->shape);
  }
  return types;
}

}  // namespace brink::ops
