#include "stream/verification.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "base/text.h"

namespace brink::cli {
namespace {

Difference difference_of(const std::string& name, const Tensor& streamed, const Tensor& whole, double tolerance) {
  Difference difference{name};
  if (streamed.shape() != whole.shape() || streamed.type() != whole.type()) {
    difference.mismatch = format("{} when streamed, but {} on the whole sequence", streamed, whole);
    return difference;
  }
  const std::vector<double> ours = to_reals(streamed);
  const std::vector<double> theirs = to_reals(whole);
  for (size_t i = 0; i < ours.size(); ++i) {
    if (std::isfinite(theirs[i])) difference.magnitude = std::max(difference.magnitude, std::abs(theirs[i]));
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    const double error = std::abs(ours[i] - theirs[i]);
    difference.max_abs = std::max(difference.max_abs, std::isnan(error) ? HUGE_VAL : error);
  }
  difference.is_void =
      !theirs.empty() && std::none_of(theirs.begin(), theirs.end(), [](double value) { return std::isfinite(value); });
  difference.is_within_tolerance =
      !difference.is_void && difference.max_abs <= (is_float(whole.type()) ? tolerance * difference.magnitude : 0);
  return difference;
}

}  // namespace

std::vector<Difference> compare(const std::vector<TensorInfo>& names, std::span<const Tensor> streamed,
                                std::span<const Tensor> whole, double tolerance) {
  std::vector<Difference> differences;
  for (size_t i = 0; i < names.size(); ++i) {
    differences.push_back(difference_of(names[i].name, streamed[i], whole[i], tolerance));
  }
  return differences;
}

std::string describe(const Difference& difference) {
  if (difference.mismatch) return format("output '{}' DIFFERS: it is {}", difference.name, *difference.mismatch);
  if (difference.is_void) {
    return format("output '{}' is NOT VERIFIED: on the whole sequence it holds only NaN or infinity", difference.name);
  }
  return format("output '{}' {} the whole sequence: the largest difference is {:.2g}, in values up to {:.3g}",
                difference.name, difference.is_within_tolerance ? "agrees with" : "DIFFERS from", difference.max_abs,
                difference.magnitude);
}

Json to_json(const std::vector<Difference>& differences) {
  Json::Members members;
  for (const Difference& difference : differences) {
    members.emplace_back(difference.name, Json::object({{"ok", difference.is_within_tolerance},
                                                        {"max_abs", difference.mismatch ? Json() : difference.max_abs},
                                                        {"magnitude", difference.magnitude}}));
  }
  return Json::object(members);
}

}  // namespace brink::cli
