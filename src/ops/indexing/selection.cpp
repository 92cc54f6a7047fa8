// The operators whose output sizes depend on values: those of top_k.h, non_zero.h, non_max_suppression.h and range.h.
#include <cmath>
#include <utility>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/indexing/non_zero.h"
#include "ops/indexing/range.h"
#include "ops/indexing/top_k.h"
#include "ops/vision/non_max_suppression.h"

namespace brink::ops {
namespace {

/// Compared in float, as runtimes do: the rounding decides an overlap that lies on the threshold.
struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box box_at(std::span<const float> numbers, bool centered) {
  Box box{};
  for (size_t axis = 0; axis < 2; ++axis) {
    const float a = numbers[axis];
    const float b = numbers[axis + 2];
    box.low[axis] = centered ? a - b / 2 : std::min(a, b);
    box.high[axis] = centered ? a + b / 2 : std::max(a, b);
  }
  return box;
}

float intersection_over_union(const Box& a, const Box& b) {
  float shared = 1;
  for (size_t axis = 0; axis < 2; ++axis) {
    shared *= std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
  }
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// The positions of the scores above the threshold, best first.
Ints candidates(std::span<const float> scores, std::optional<double> threshold) {
  Ints order;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (threshold ? scores[i] > *threshold : !std::isnan(scores[i])) order.push_back(i);
  }
  std::sort(order.begin(), order.end(),
            [&](int64_t a, int64_t b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
  return order;
}

std::optional<double> optional_scalar(const Inputs& in, size_t input) {
  return in.has(input) && in[input].size() > 0 ? std::optional(real_at(in[input], 0)) : std::nullopt;
}

Dim real_range_length(const Inputs& in) {
  if (!in.all_constant()) return Dim::unknown();
  const double distance = real_at(in[1], 0) - real_at(in[0], 0);
  const double length = std::ceil(distance / real_at(in[2], 0));
  if (!(std::abs(length) <= static_cast<double>(limits::kTensorBytes))) {
    throw InvalidModel("a range cannot cover {} in steps of {}", distance, real_at(in[2], 0));
  }
  return std::max<int64_t>(static_cast<int64_t>(length), 0);
}

Dim integer_range_length(const Inputs& in) {
  const auto start = in.dims(0);
  const auto limit = in.dims(1);
  const auto delta = in.integers(2);
  if (delta && delta->front() == 0) throw InvalidModel("a range has the step 0");
  if (!start || !limit || !delta) return Dim::unknown();
  const Dim distance = limit->front() - start->front();
  const Dim step = delta->front();
  return max_dim(delta->front() > 0 ? ceil_div(distance, step) : ceil_div(distance * -1, step * -1), 0);
}

}  // namespace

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

ElementTypes NonMaxSuppression::element_types(const Inputs& in) const {
  float_type(in);
  in.fact(1);
  require_integer(in, 2);
  return {ElementType::i64};
}

Shapes NonMaxSuppression::shapes(const Inputs& in) const {
  require_shape(in, 0, Shape{Dim::unknown(), Dim::unknown(), 4});
  require_shape(in, 1, Shape{in.shape(0)[0], Dim::unknown(), in.shape(0)[1]});
  return {Shape{Dim::unknown(), 3}};
}

void NonMaxSuppression::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor boxes = converted(in[0], ElementType::f32);
  const Tensor scores = converted(in[1], ElementType::f32);
  const int64_t classes = scores.shape()[1];
  const int64_t count = scores.shape()[2];
  const double most = optional_scalar(in, 2).value_or(0);
  const double most_overlap = optional_scalar(in, 3).value_or(0);
  Ints rows;
  for (int64_t list = 0; list * count < scores.size(); ++list) {
    const int64_t sample = list / classes;
    std::vector<Box> kept;
    for (const int64_t index :
         candidates(scores.values<float>().subspan(list * count, count), optional_scalar(in, 4))) {
      if (static_cast<double>(kept.size()) >= most) break;
      const Box box = box_at(boxes.values<float>().subspan((sample * count + index) * 4, 4), centered);
      const auto suppresses = [&](const Box& other) { return intersection_over_union(box, other) > most_overlap; };
      if (std::any_of(kept.begin(), kept.end(), suppresses)) continue;
      kept.push_back(box);
      rows.insert(rows.end(), {sample, list % classes, index});
    }
  }
  out.set(0, from_integers(ElementType::i64, {std::ssize(rows) / 3, 3}, rows));
}

ElementTypes Range::element_types(const Inputs& in) const { return {common_type(in, {2, 1, 0})}; }

Shapes Range::shapes(const Inputs& in) const {
  for (size_t input = 0; input < 3; ++input) require_single(in, input);
  return {Shape{is_float(in.element(0)) ? real_range_length(in) : integer_range_length(in)}};
}

std::optional<Dims> Range::symbolic_value(const Inputs& in) const {
  const int64_t length = integer_range_length(in).value();
  Dims dims;
  for (int64_t i = 0; i < length; ++i) dims.push_back(in.dims(0)->front() + in.dims(2)->front() * i);
  return dims;
}

void Range::evaluate(const Inputs& in, Outputs& out) const {
  Tensor& y = out[0];
  if (is_float(y.type())) {
    // Each sum is rounded, as in ONNX Runtime and TFLite; over a long range that adds up.
    const bool is_wide = y.type() == ElementType::f64;
    const double delta = real_at(in[2], 0);
    double next = real_at(in[0], 0);
    map_elements<double>(
        y, y, [&](double) { return std::exchange(next, is_wide ? next + delta : static_cast<float>(next + delta)); });
  } else {
    int64_t index = 0;
    const int64_t start = to_integers(in[0])[0];
    const int64_t delta = to_integers(in[2])[0];
    map_elements<int64_t>(y, y, [&](int64_t) { return start + delta * index++; });
  }
}

}  // namespace brink::ops
