#include "ops/layers/normalization.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

// Mean, variance, normalisation, scale and bias.
constexpr int64_t kFlopsToStandardize = 7;

/// Inputs 1 to `count` must each hold one value per channel.
void check_per_channel(const Inputs& in, size_t count) {
  require_rank_from(in, 0, 2);
  for (size_t input = 1; input <= count; ++input) {
    in.fact(input);
    require_shape(in, input, Shape{in.shape(0)[1]});
  }
}

/// The type of input 0. The scale and the bias may be narrower floats, which devices widen to it.
ElementType scaled_type(const Inputs& in) {
  const ElementType type = float_type(in);
  for (const size_t input : {1, 2}) {
    if (!in.has(input) || (is_float(in.element(input)) && in.element(input) != ElementType::f64)) continue;
    common_type(in, {0, input});
  }
  return type;
}

/// Brings each run of `length` elements to a mean square of 1, after taking off its mean if it `centers`.
std::vector<double> standardized(const Tensor& x, int64_t length, double epsilon, bool centers = true) {
  std::vector<double> values = to_reals(x);
  for (int64_t first = 0; first < x.size(); first += length) {
    const std::span<double> run = std::span(values).subspan(first, length);
    const double mean = centers ? std::accumulate(run.begin(), run.end(), 0.0) / static_cast<double>(length) : 0;
    double squares = 0;
    for (const double value : run) squares += (value - mean) * (value - mean);
    const double deviation = std::sqrt(squares / static_cast<double>(length) + epsilon);
    for (double& value : run) value = (value - mean) / deviation;
  }
  return values;
}

void normalize_rows(const Inputs& in, Outputs& out, Axis first_axis, float epsilon, bool centers) {
  const Ints& shape = in[0].shape();
  const int64_t length = product(std::span(shape).subspan(first_axis.in(shape.size())));
  Tensor y = Tensor::of(shape, standardized(in[0], length, epsilon, centers));
  if (in.has(1)) map_elements<double>(y, in[1], y, [](double value, double scale) { return value * scale; });
  if (in.has(2)) map_elements<double>(y, in[2], y, [](double value, double bias) { return value + bias; });
  out.set(0, converted(y, in.element(0)));
}

void store_scaled(std::vector<double> values, const std::vector<double>& scale, const std::vector<double>& bias,
                  Tensor& y) {
  const Lines lines(y.shape(), 1);
  for (int64_t plane = 0; plane < lines.outer * lines.length; ++plane) {
    const int64_t channel = plane % lines.length;
    for (double& value : std::span(values).subspan(plane * lines.inner, lines.inner)) {
      value = value * scale[channel] + bias[channel];
    }
  }
  store(y, 0, values.data(), y.size());
}

}  // namespace

ElementTypes BatchNorm::element_types(const Inputs& in) const { return {float_type(in)}; }

Shapes BatchNorm::shapes(const Inputs& in) const {
  check_per_channel(in, 4);
  return {in.shape(0)};
}

std::optional<size_t> BatchNorm::carried_axis(const Inputs&, size_t input, size_t axis) const {
  return input == 0 ? axis : 1;
}

Dim BatchNorm::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * 2; }

std::string BatchNorm::attributes() const {
  return AttributeText().add("epsilon", epsilon, BatchNorm{}.epsilon).text();
}

void BatchNorm::evaluate(const Inputs& in, Outputs& out) const {
  std::vector<double> scale = to_reals(in[1]);
  std::vector<double> bias = to_reals(in[2]);
  for (int64_t channel = 0; channel < std::ssize(scale); ++channel) {
    scale[channel] /= std::sqrt(real_at(in[4], channel) + epsilon);
    bias[channel] -= real_at(in[3], channel) * scale[channel];
  }
  store_scaled(to_reals(in[0]), scale, bias, out[0]);
}

ElementTypes LayerNorm::element_types(const Inputs& in) const { return {scaled_type(in)}; }

Shapes LayerNorm::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  first_axis.in(x.rank());
  for (size_t input = 1; input <= 2; ++input) {
    if (in.has(input) && !compatible(broadcast(x, in.shape(input)), x)) {
      throw InvalidModel("the shape {} does not broadcast to {}", in.shape(input), x);
    }
  }
  return {x};
}

std::optional<size_t> LayerNorm::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const size_t aligned = aligned_axis(in, input, axis, in.rank(0));
  return axis_if(aligned < first_axis.in(in.rank(0)), aligned);
}

Dim LayerNorm::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * kFlopsToStandardize; }

std::string LayerNorm::attributes() const {
  return AttributeText().axis(first_axis, -1).add("epsilon", epsilon, LayerNorm{}.epsilon).text();
}

void LayerNorm::evaluate(const Inputs& in, Outputs& out) const { normalize_rows(in, out, first_axis, epsilon, true); }

ElementTypes RmsNorm::element_types(const Inputs& in) const { return {scaled_type(in)}; }

// A square, a sum, the normalisation and the scale.
Dim RmsNorm::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * 4; }

void RmsNorm::evaluate(const Inputs& in, Outputs& out) const { normalize_rows(in, out, first_axis, epsilon, false); }

ElementTypes GroupNorm::element_types(const Inputs& in) const { return {scaled_type(in)}; }

Shapes GroupNorm::shapes(const Inputs& in) const {
  check_per_channel(in, 2);
  if (groups < 1 || in.shape(0)[1].known().value_or(0) % groups != 0) {
    throw InvalidModel("{} channels cannot be divided into {} groups", in.shape(0)[1], groups);
  }
  return {in.shape(0)};
}

std::optional<size_t> GroupNorm::carried_axis(const Inputs&, size_t input, size_t axis) const {
  return axis_if(input == 0 && axis == 0, axis);
}

Dim GroupNorm::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * kFlopsToStandardize; }

std::string GroupNorm::attributes() const {
  return AttributeText().add("groups", groups, 1).add("epsilon", epsilon, GroupNorm{}.epsilon).text();
}

void GroupNorm::evaluate(const Inputs& in, Outputs& out) const {
  const int64_t length = in[0].size() / in[0].shape()[0] / groups;
  store_scaled(standardized(in[0], length, epsilon), to_reals(in[1]), to_reals(in[2]), out[0]);
}

ElementTypes LocalResponseNorm::element_types(const Inputs& in) const { return {float_type(in)}; }

Shapes LocalResponseNorm::shapes(const Inputs& in) const {
  require_rank_from(in, 0, 2);
  if (size < 1) throw InvalidModel("the size of the neighbourhood is {}", size);
  return {in.shape(0)};
}

std::optional<size_t> LocalResponseNorm::carried_axis(const Inputs&, size_t, size_t axis) const {
  return axis_if(axis != 1, axis);
}

Dim LocalResponseNorm::flops(const Inputs&, const Shapes& out) const {
  return out[0].element_count() * (Dim(size) * 2 + 4);
}

std::string LocalResponseNorm::attributes() const {
  const LocalResponseNorm usual;
  return AttributeText()
      .add("size", size)
      .add("alpha", alpha, usual.alpha)
      .add("beta", beta, usual.beta)
      .add("bias", bias, usual.bias)
      .text();
}

void LocalResponseNorm::evaluate(const Inputs& in, Outputs& out) const {
  const std::vector<double> x = to_reals(in[0]);
  std::vector<double> y(x.size());
  const Lines lines(in[0].shape(), 1);
  for (int64_t line = 0; line < lines.count(); ++line) {
    const int64_t first = lines.at(line, 0);
    for (int64_t channel = 0; channel < lines.length; ++channel) {
      double squares = 0;
      const int64_t last = std::min(channel + size / 2, lines.length - 1);
      for (int64_t other = std::max<int64_t>(channel - (size - 1) / 2, 0); other <= last; ++other) {
        squares += x[first + other * lines.inner] * x[first + other * lines.inner];
      }
      const int64_t at = first + channel * lines.inner;
      y[at] = x[at] / std::pow(bias + alpha * squares / static_cast<double>(size), static_cast<double>(beta));
    }
  }
  store(out[0], 0, y.data(), std::ssize(y));
}

}  // namespace brink::ops
