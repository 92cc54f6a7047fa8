#include "ops/random/random.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

/// As many of the word's bits as the type holds exactly, so that nothing rounds up to 1.
template <class Real>
Real fraction_of(std::uint64_t word) {
  constexpr int kBits = std::numeric_limits<Real>::digits;
  return static_cast<Real>(word >> (64 - kBits)) / static_cast<Real>(std::uint64_t{1} << kBits);
}

template <class Real>
void fill_at_random(std::span<Real> values, RandomFill::Distribution distribution, RandomWords words) {
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = distribution == RandomFill::Distribution::uniform
                    ? fraction_of<Real>(words[i])
                    : std::sqrt(-2 * std::log(1 - fraction_of<Real>(words[2 * i]))) *
                          std::cos(2 * std::numbers::pi_v<Real> * fraction_of<Real>(words[2 * i + 1]));
  }
}

/// Turns logits into running sums of their weights. As in TensorFlow, one that is not finite has none.
void accumulate_weights(std::vector<double>& row) {
  double largest = -HUGE_VAL;
  for (const double logit : row) largest = std::isfinite(logit) ? std::max(largest, logit) : largest;
  double sum = 0;
  for (double& value : row) value = sum += std::isfinite(value) ? std::exp(value - largest) : 0;
}

std::string with_seed(AttributeText text, const RandomSource& source) {
  if (source.seed) text.add("seed", format("{},{}", (*source.seed)[0], (*source.seed)[1]));
  return text.text();
}

}  // namespace

ElementTypes RandomFill::element_types(const Inputs& in) const {
  require_integer(in, 0);
  if (type != ElementType::f32 && type != ElementType::f64) throw InternalError("random numbers of the type {}", type);
  return {type};
}

Shapes RandomFill::shapes(const Inputs& in) const {
  const auto sizes = listed_sizes(in, 0);
  return one_shape(sizes ? Shape(*sizes) : Shape::unranked());
}

std::string RandomFill::attributes() const {
  return with_seed(AttributeText(distribution == Distribution::uniform ? "uniform" : "normal"), source);
}

void RandomFill::evaluate(const Inputs&, Outputs& out) const {
  const RandomWords words = RandomGenerator::draw(source);
  if (type == ElementType::f32) return fill_at_random(out[0].values<float>(), distribution, words);
  fill_at_random(out[0].values<double>(), distribution, words);
}

ElementTypes Multinomial::element_types(const Inputs& in) const {
  float_type(in);
  require_integer(in, 1);
  if (type != ElementType::i32 && type != ElementType::i64) throw InvalidModel("classes are i32 or i64, not {}", type);
  return {type};
}

Shapes Multinomial::shapes(const Inputs& in) const {
  require_rank(in, 0, 2);
  require_single(in, 1);
  const auto count = listed_sizes(in, 1);
  return one_shape({in.shape(0)[0], count ? count->front() : Dim::unknown()});
}

std::string Multinomial::attributes() const { return with_seed(AttributeText(), source); }

void Multinomial::evaluate(const Inputs& in, Outputs& out) const {
  const RandomWords words = RandomGenerator::draw(source);
  Tensor& classes = out[0];
  const int64_t count = classes.shape()[1];
  std::vector<double> sums(in[0].shape()[1]);
  for (int64_t row = 0; row < classes.shape()[0]; ++row) {
    load(in[0], row * std::ssize(sums), sums.data(), std::ssize(sums));
    accumulate_weights(sums);
    if (sums.empty() || sums.back() == 0) throw InvalidModel("row {} has no class that could be drawn", row);
    for (int64_t i = row * count; i < (row + 1) * count; ++i) {
      const int64_t drawn = std::ranges::upper_bound(sums, fraction_of<double>(words[i]) * sums.back()) - sums.begin();
      store(classes, i, &drawn, 1);
    }
  }
}

const RandomSource* random_source(const Op& op) {
  if (const auto* random = op.as<RandomFill>()) return &random->source;
  if (const auto* multinomial = op.as<Multinomial>()) return &multinomial->source;
  return nullptr;
}

}  // namespace brink::ops
