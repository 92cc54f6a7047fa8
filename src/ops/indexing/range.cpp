#include "ops/indexing/range.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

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

ElementTypes Range::element_types(const Inputs& in) const { return {common_type(in, {2, 1, 0})}; }

Shapes Range::shapes(const Inputs& in) const {
  for (size_t input = 0; input < 3; ++input) require_single(in, input);
  return {Shape{is_float(in.element(0)) ? real_range_length(in) : integer_range_length(in)}};
}

std::optional<Dims> Range::symbolic_value(const Inputs& in) const {
  const auto start = in.dims(0);
  const auto delta = in.dims(2);
  const auto length = start && delta ? integer_range_length(in).known() : std::nullopt;
  if (!length || *length > kMostSymbolicElements) return std::nullopt;
  Dims dims;
  for (int64_t i = 0; i < *length; ++i) dims.push_back(start->front() + delta->front() * i);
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
