#include "ops/layers/window.h"

#include <algorithm>

#include "base/errors.h"
#include "ops/core/attribute_text.h"

namespace brink::ops {
namespace {

// Small enough that no product of two of a window's numbers overflows.
constexpr int64_t kLargestAttribute = int64_t{1} << 30;

void check_list(std::string_view what, const Ints& values, size_t rank, int64_t least) {
  const auto fits = [&](int64_t value) { return value >= least && value <= kLargestAttribute; };
  if (values.size() != rank) throw InvalidModel("the {} {} do not fit {} spatial axes", what, values, rank);
  if (!std::all_of(values.begin(), values.end(), fits)) throw InvalidModel("the {} {} are out of range", what, values);
}

}  // namespace

Window Window::of(Ints kernel) {
  const size_t rank = kernel.size();
  return {std::move(kernel), Ints(rank, 1), Ints(rank, 1), Ints(rank), Ints(rank)};
}

int64_t Window::span(size_t axis) const {
  return checked_add(checked_multiply(checked_add(kernel[axis], -1), dilations[axis]), 1);
}

void Window::check(const Shape& x) const {
  if (rank() == 0 || (x.is_ranked() && x.rank() != rank() + 2)) {
    throw InvalidModel("the kernel {} does not fit an input of shape {}", kernel, x);
  }
  check_list("kernel sizes", kernel, rank(), 1);
  check_list("strides", strides, rank(), 1);
  check_list("dilations", dilations, rank(), 1);
  check_list("pads", pads_before, rank(), -kLargestAttribute);
  check_list("pads", pads_after, rank(), -kLargestAttribute);
}

Dims Window::output_sizes(const Shape& x) const {
  check(x);
  check_list("pads", pads_before, rank(), 0);
  check_list("pads", pads_after, rank(), 0);
  Dims sizes;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t stride = strides[axis];
    if (padding != Padding::given) {
      sizes.push_back(ceil_div(x[axis + 2], Dim(stride)));
      continue;
    }
    int64_t slack = pads_after[axis] - span(axis) + stride;
    // Rounding up adds stride - 1, as far as the last window still starts before the trailing pad.
    if (ceil_mode) slack = std::max(slack, stride - 1 + std::min<int64_t>(slack, 0));
    sizes.push_back(floor_div(x[axis + 2] + pads_before[axis] + slack, Dim(stride)));
    if (sizes.back().known().value_or(1) < 1) {
      throw InvalidModel("the input {} is too small for a window that spans {} on axis {}", x, span(axis), axis + 2);
    }
  }
  return sizes;
}

std::optional<Window> Window::with_given_pads(const Shape& x) const {
  if (padding == Padding::given) return *this;
  Window given = *this;
  given.padding = Padding::given;
  given.ceil_mode = false;
  for (size_t axis = 0; axis < rank(); ++axis) {
    int64_t total = span(axis) - 1;
    if (total > 0 && strides[axis] > 1) {
      if (!x.is_ranked()) return std::nullopt;
      const Dim needed = (ceil_div(x[axis + 2], Dim(strides[axis])) - 1) * strides[axis] + span(axis) - x[axis + 2];
      if (!needed.is_known()) return std::nullopt;
      total = std::max<int64_t>(needed.value(), 0);
    }
    given.pads_before[axis] = padding == Padding::same_upper ? total / 2 : total - total / 2;
    given.pads_after[axis] = total - given.pads_before[axis];
  }
  return given;
}

bool Window::is_pointwise(size_t axis) const {
  const bool unpadded = padding != Padding::given || (pads_before[axis] == 0 && pads_after[axis] == 0);
  return kernel[axis] == 1 && strides[axis] == 1 && unpadded;
}

std::string Window::attributes() const {
  Ints pads = pads_before;
  pads.insert(pads.end(), pads_after.begin(), pads_after.end());
  AttributeText text;
  text.add("kernel", kernel).add("strides", strides, Ints(rank(), 1)).add("dilations", dilations, Ints(rank(), 1));
  if (padding == Padding::given) text.add("pads", pads, Ints(2 * rank()));
  return text.choice("pads", padding, {"given", "same_upper", "same_lower"}).flag("ceil_mode", ceil_mode).text();
}

}  // namespace brink::ops
