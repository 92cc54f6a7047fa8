#include "ops/reduction/mel_weight_matrix.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/checks.h"

namespace brink::ops {
namespace {

double to_mel(double hertz) { return 2595 * std::log10(1 + hertz / 700); }
double to_hertz(double mel) { return 700 * (std::pow(10, mel / 2595) - 1); }

}  // namespace

ElementTypes MelWeightMatrix::element_types(const Inputs& in) const {
  for (const size_t input : {0, 1, 2}) require_integer(in, input);
  return {ElementType::f32};
}

Shapes MelWeightMatrix::shapes(const Inputs& in) const {
  for (const size_t input : {2, 3, 4}) require_single(in, input);
  return {Shape{floor_div(given_size(in, 1), 2) + 1, given_size(in, 0)}};
}

void MelWeightMatrix::evaluate(const Inputs& in, Outputs& out) const {
  const int64_t bins = out.shape(0)[0];
  const int64_t bands = out.shape(0)[1];
  const double lowest = to_mel(real_at(in[3], 0));
  const double step = (to_mel(real_at(in[4], 0)) - lowest) / static_cast<double>(bands + 2);
  const auto edge = [&](int64_t index) {
    const double hertz = to_hertz(lowest + step * static_cast<double>(index));
    const double bin = std::floor((real_at(in[1], 0) + 1) * hertz / real_at(in[2], 0));
    if (!(bin >= 0 && bin < static_cast<double>(bins))) throw InvalidModel("{} Hz is outside the spectrum", hertz);
    return static_cast<int64_t>(bin);
  };
  const std::span<float> weights = out[0].values<float>();
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t centre = edge(band + 1);
    weights[centre * bands + band] = 1;
    for (const int64_t foot : {edge(band), edge(band + 2)}) {
      for (int64_t bin = std::min(foot, centre) + 1; bin < std::max(foot, centre); ++bin) {
        weights[bin * bands + band] = static_cast<float>(bin - foot) / static_cast<float>(centre - foot);
      }
    }
  }
}

}  // namespace brink::ops
