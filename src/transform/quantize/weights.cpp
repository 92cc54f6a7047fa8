#include "transform/quantize/weights.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

namespace brink::quantizer {
namespace {

/// Half of i32's range, which leaves the rest to the sum of products.
constexpr double kLargestBias = 0x1p30;

std::vector<double> tap_shares_of(const Op& op, const Ints& input, int64_t taps) {
  if (const auto* transposed = op.as<ops::ConvTranspose>()) {
    return std::vector<double>(taps, 1.0 / static_cast<double>(product(transposed->window.strides)));
  }
  std::vector<double> shares{1};
  const auto* conv = op.as<ops::Conv>();
  const auto window = conv != nullptr ? conv->window.with_given_pads(input) : std::nullopt;
  if (!window) return std::vector<double>(taps, 1);
  const Dims outputs = window->output_sizes(input);
  for (size_t axis = 0; axis < window->rank(); ++axis) {
    const int64_t count = outputs[axis].value();
    std::vector<double> own(window->kernel[axis]);
    for (int64_t tap = 0; tap < std::ssize(own); ++tap) {
      for (int64_t output = 0; output < count; ++output) {
        const int64_t at = output * window->strides[axis] + tap * window->dilations[axis] - window->pads_before[axis];
        if (at >= 0 && at < input[axis + 2]) own[tap] += 1 / static_cast<double>(count);
      }
    }
    std::vector<double> longer;
    for (const double share : shares) {
      for (const double factor : own) longer.push_back(share * factor);
    }
    shares = std::move(longer);
  }
  return shares;
}

}  // namespace

template <class Visit>
void LayerWeights::each_run(const Visit& visit) const {
  int64_t first = 0;
  for (int64_t row = 0; row < grid_.rows; ++row) {
    const int64_t start = grid_.across(row, 0);
    for (int64_t across = start; across < start + grid_.columns; ++across, first += grid_.taps) {
      visit(first, grid_.rows_are_outputs ? across : row, grid_.rows_are_outputs ? row : across);
    }
  }
}

LayerWeights::LayerWeights(const Graph& graph, const Layer& layer, int bits, const Scheme& scheme,
                           const InputMeans* typical)
    : reals_(converted(*graph.constant(layer.weights), ElementType::f32)),
      type_(bits == 8 ? ElementType::i8 : ElementType::i16),
      power_of_two_(scheme.power_of_two_weights) {
  const Op& op = layer.node->op;
  const auto* matmul = op.as<ops::MatMul>();
  const auto* conv = op.as<ops::Conv>();
  // A batch of matrices, or a vector, has neither channels nor a bias.
  if (matmul != nullptr && reals_.rank() != 2) {
    grid_.taps = reals_.size();
    finest_ = finest_scales(scheme);
    return;
  }
  grid_ = {.rows = reals_.shape()[0],
           .columns = reals_.shape()[1],
           .taps = product(std::span(reals_.shape()).subspan(2)),
           .groups = matmul != nullptr ? 1
                     : conv != nullptr ? conv->groups
                                       : op.as<ops::ConvTranspose>()->groups,
           .rows_are_outputs = matmul != nullptr ? matmul->transpose_b : conv != nullptr};
  const bool has_output_axis = grid_.rows_are_outputs || grid_.groups == 1;
  const bool is_depthwise = grid_.groups > 1 && grid_.columns == 1;
  is_per_channel_ = has_output_axis && (scheme.per_channel == Scheme::PerChannel::all ||
                                        (scheme.per_channel == Scheme::PerChannel::depthwise && is_depthwise));
  finest_ = finest_scales(scheme);
  if (layer.bias) bias_ = to_reals(*graph.constant(layer.bias));
  if (typical != nullptr && scheme.corrects_bias) means_ = typical->means();
  if (means_.empty()) return;
  tap_shares_ = tap_shares_of(op, typical->shape(), grid_.taps);
  bias_.resize(grid_.outputs());
}

std::vector<float> LayerWeights::finest_scales(const Scheme& scheme) const {
  const std::span<const float> weights = reals_.values<float>();
  const double highest = ops::highest_level(type_);
  if (!is_per_channel_ && scheme.clips_weights) {
    const auto format_of = [&](const Range& range) {
      return Format{type_, usable_scale(std::max(-range.low, range.high) / highest, power_of_two_)};
    };
    Histogram histogram;
    histogram.add(weights);
    return {format_of(histogram.least_error(format_of)).scale};
  }
  std::vector<float> scales(is_per_channel_ ? grid_.outputs() : 1);
  each_run([&](int64_t first, int64_t, int64_t output) {
    float& largest = scales[is_per_channel_ ? output : 0];
    for (int64_t tap = 0; tap < grid_.taps; ++tap) largest = std::max(largest, std::abs(weights[first + tap]));
  });
  // A channel of zeros can have any scale, and a tiny one would only strain the runtime's multipliers.
  const float overall = *std::max_element(scales.begin(), scales.end());
  for (float& scale : scales) {
    scale = usable_scale((scale > 0 ? scale : overall > 0 ? overall : 1) / highest, power_of_two_);
  }
  return scales;
}

void LayerWeights::round_weights(std::vector<float> scales) {
  const auto highest = static_cast<float>(ops::highest_level(type_));
  const float* weights = reals_.values<float>().data();
  Tensor levels(ElementType::i16, reals_.shape());
  std::int16_t* stored = levels.values<std::int16_t>().data();
  lost_.assign(grid_.outputs(), 0);
  each_run([&](int64_t first, int64_t input, int64_t output) {
    const float scale = scales[is_per_channel_ ? output : 0];
    for (int64_t tap = 0; tap < grid_.taps; ++tap) {
      const float weight = weights[first + tap];
      const float level = std::rint(std::clamp(weight / scale, -highest, highest));
      stored[first + tap] = static_cast<std::int16_t>(level);
      if (!means_.empty()) lost_[output] += (weight - level * scale) * tap_shares_[tap] * means_[input];
    }
  });
  const size_t count = scales.size();
  stored_ = {converted(levels, type_),
             std::make_shared<const Quantization>(
                 Quantization{std::move(scales), Ints(count), grid_.rows_are_outputs ? size_t{0} : size_t{1}})};
}

LayerWeights::Result LayerWeights::for_input(float input_scale, std::span<const double> drift) {
  // Runtimes take the bias to be at the scale of the products, so where it would overflow the weights must give way.
  std::vector<float> scales = finest_;
  for (size_t output = 0; output < bias_.size(); ++output) {
    float& scale = scales[is_per_channel_ ? output : 0];
    scale = std::max(scale, usable_scale(std::abs(bias_[output]) / kLargestBias / input_scale, power_of_two_));
  }
  if (!stored_.quantization || stored_.quantization->scales != scales) round_weights(scales);
  if (bias_.empty()) return {stored_, {}};

  std::vector<double> bias = bias_;
  if (!drift.empty() && !means_.empty()) {
    const float* weights = reals_.values<float>().data();
    each_run([&](int64_t first, int64_t input, int64_t output) {
      for (int64_t tap = 0; tap < grid_.taps; ++tap)
        bias[output] -= weights[first + tap] * tap_shares_[tap] * drift[input];
    });
  }
  for (float& scale : scales) scale *= input_scale;
  for (size_t output = 0; output < bias.size(); ++output) {
    const double level = (bias[output] + lost_[output]) / scales[is_per_channel_ ? output : 0];
    bias[output] = std::rint(std::clamp(level, -1.5 * kLargestBias, 1.5 * kLargestBias));
  }
  const size_t count = scales.size();
  return {stored_,
          {from_reals(ElementType::i32, {std::ssize(bias)}, bias),
           std::make_shared<const Quantization>(Quantization{std::move(scales), Ints(count), 0})}};
}

}  // namespace brink::quantizer
