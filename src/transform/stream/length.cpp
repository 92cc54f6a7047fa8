#include "transform/stream/length.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::stream {

Length Length::of_input(size_t input, int64_t period) {
  return {input, first_integers(static_cast<size_t>(period)), period};
}

int64_t Length::operator()(int64_t input_frames) const {
  const int64_t periods = floor_div(input_frames, period());
  return checked_add(first_period_[input_frames - periods * period()], checked_multiply(periods, growth_));
}

Length Length::mapped(int64_t growth, const std::function<int64_t(int64_t)>& function) const {
  Ints values = first_period_;
  std::transform(values.begin(), values.end(), values.begin(), function);
  return {input_, std::move(values), growth};
}

Length Length::operator+(int64_t frames) const {
  return mapped(growth_, [&](int64_t length) { return checked_add(length, frames); });
}

Length Length::scaled(int64_t numerator, int64_t denominator) const {
  const auto scale = [&](int64_t length) { return floor_div(checked_multiply(length, numerator), denominator); };
  return mapped(scale(growth_), scale);
}

Length Length::at_most(const Length& other) const {
  Length least = *this;
  for (int64_t frames = 0; frames < period(); ++frames) {
    least.first_period_[frames] = std::min(first_period_[frames], other(frames));
  }
  return least;
}

void OnlyLength::refuse(int64_t given) const {
  if (!opens) throw InvalidArgument("{}, and not {}", assumption, given);
  throw InvalidArgument(
      "{}, and not {}\n  hint: if the model holds for other lengths as it is written, leave time open with -1 in {}",
      assumption, given, Remedy::input_shape);
}

}  // namespace brink::stream
