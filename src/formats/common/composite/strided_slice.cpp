#include "formats/common/composite/strided_slice.h"

#include <bit>
#include <limits>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/size_lists.h"
#include "graph/operators/build.h"
#include "ops/movement/slice.h"

namespace brink::formats {
namespace {

constexpr int64_t kPastLast = std::numeric_limits<int64_t>::max();
constexpr int64_t kBeforeFirst = std::numeric_limits<int64_t>::min();

bool has_bit(std::uint64_t mask, int64_t bit) { return ((mask >> bit) & 1) != 0; }

/// Where an entry of the slice lies in the input and in the output. After the ellipsis these count from the end.
struct SliceEntry {
  int64_t input_axis;
  int64_t output_axis;
};

std::vector<SliceEntry> places_of(int64_t count, const SliceMasks& masks) {
  const auto is_new = [&](int64_t i) { return has_bit(masks.new_axis, i); };
  const auto is_kept = [&](int64_t i) { return is_new(i) || !has_bit(masks.shrink, i); };
  std::vector<SliceEntry> places(count);
  SliceEntry front{0, 0};
  int64_t ellipsis = 0;
  for (; ellipsis < count && !has_bit(masks.ellipsis, ellipsis); ++ellipsis) {
    places[ellipsis] = front;
    front.input_axis += is_new(ellipsis) ? 0 : 1;
    front.output_axis += is_kept(ellipsis) ? 1 : 0;
  }
  SliceEntry back{0, 0};
  for (int64_t i = count - 1; i > ellipsis; --i) {
    back.input_axis -= is_new(i) ? 0 : 1;
    back.output_axis -= is_kept(i) ? 1 : 0;
    places[i] = back;
  }
  return places;
}

std::optional<int64_t> known_position(const Builder& b, ValueId position) {
  const Tensor* tensor = b.constant_value(position);
  return tensor != nullptr ? std::optional(to_integers(*tensor)[0]) : std::nullopt;
}

}  // namespace

ValueId strided_slice(Builder& b, ValueId x, ValueId begin, ValueId end, ValueId strides, const SliceMasks& masks) {
  const int64_t count = known_length(b, strides ? strides : begin, "slice");
  const Ints given_steps = strides ? known_integers(b, strides, "strides") : Ints(count, 1);
  if (b.shape(begin).is_static() && b.shape(begin).element_count() != count) {
    throw InvalidModel("it has {} strides, but its begin is {}", count, b.fact(begin).type);
  }
  if (std::popcount(masks.ellipsis) > 1) throw InvalidModel("it has more than one ellipsis");

  const ValueId whole = x;
  const Shape shape = b.shape(x);
  const std::vector<SliceEntry> places = places_of(count, masks);
  ValueIds starts;
  ValueIds ends;
  Ints axes;
  Ints steps;
  Ints dropped;
  Ints added;
  const auto take = [&](int64_t axis, ValueId from, ValueId to, int64_t step) {
    axes.push_back(axis);
    starts.push_back(from);
    ends.push_back(to);
    steps.push_back(step);
  };
  for (int64_t i = 0; i < count; ++i) {
    if (has_bit(masks.ellipsis, i)) continue;
    if (has_bit(masks.new_axis, i)) {
      added.push_back(places[i].output_axis);
      continue;
    }
    int64_t axis = places[i].input_axis;
    if (shape.is_ranked()) axis = static_cast<int64_t>(Axis(axis).in(shape.rank()));

    if (has_bit(masks.shrink, i)) {
      dropped.push_back(axis);
      const ValueId position = list_element(b, begin, i);
      if (const auto index = known_position(b, position)) {
        take(axis, position, ops::integers(b, {*index == -1 ? kPastLast : checked_add(*index, 1)}), 1);
      } else {
        x = ops::gather(b, x, position, axis);
      }
      continue;
    }

    const int64_t step = given_steps[i];
    if (step == 0) throw InvalidModel("stride {} is zero", i);
    if (step == 1 && has_bit(masks.begin, i) && has_bit(masks.end, i)) continue;
    const ValueId from = has_bit(masks.begin, i) ? ops::integers(b, {step > 0 ? 0 : -1}) : list_element(b, begin, i);
    ValueId to =
        has_bit(masks.end, i) ? ops::integers(b, {step > 0 ? kPastLast : kBeforeFirst}) : list_element(b, end, i);
    // Going backwards from before the first element, NumPy takes nothing where Slice would take that element.
    if (step < 0 && known_position(b, from).value_or(-2) < -1) {
      const ValueId first = ops::unary(b, ops::Unary::Function::neg, ops::size_of_axis(b, whole, axis));
      to = ops::where(b, ops::binary(b, ops::Binary::Function::less, from, first), ops::integers(b, {0}), to);
    }
    take(axis, from, to, step);
  }

  if (!axes.empty()) {
    x = b.emit(ops::Slice{},
               {x, joined_lists(b, starts), joined_lists(b, ends), ops::integers(b, axes), ops::integers(b, steps)});
  }
  return ops::unsqueeze(b, ops::squeeze(b, x, dropped), added);
}

}  // namespace brink::formats
