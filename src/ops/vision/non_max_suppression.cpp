#include "ops/vision/non_max_suppression.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"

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

}  // namespace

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

std::string NonMaxSuppression::attributes() const { return AttributeText().flag("centered", centered).text(); }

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

}  // namespace brink::ops
