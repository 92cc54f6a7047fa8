// A FakeQuantize rounds floats to levels between two ends. Where the ends are constants and zero is one of the levels,
// that is a scale and a zero point, so it is read as integers that are dequantised and a device can compute on them.
// Any other is spelled out in floats. Weights may also come as integers behind Convert, Subtract and Multiply.
#include "formats/ir/read/quantization.h"

#include <algorithm>
#include <cmath>

#include "formats/ir/read/translator.h"
#include "graph/operators/quantization.h"
#include "ops/core/elements.h"
#include "ops/elementwise/cast.h"
#include "ops/quantized/quantization.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::formats::ir {
namespace {

constexpr int64_t kByteLevels = 1 << 8;
constexpr int64_t kMostLevels = 1 << 16;

/// Constants that broadcast against a tensor, and vary along one run of its axes at most.
struct ChannelValues {
  /// For each constant, one value for each channel.
  std::vector<std::vector<double>> lists;
  /// The run of axes; empty if there is one channel.
  size_t first_axis = 0;
  size_t end_axis = 0;

  size_t channels() const { return lists[0].size(); }
};

std::optional<ChannelValues> channel_values(const Builder& b, const Shape& shape, const ValueIds& constants) {
  std::vector<Tensor> tensors;
  Shape common;
  for (const ValueId constant : constants) {
    if (!tensors.emplace_back(value_ahead_of_time(b.graph(), constant))) return std::nullopt;
    common = broadcast(common, tensors.back().shape());
  }
  if (common.rank() > (shape.is_ranked() ? shape.rank() : 0) || common.element_count() == 0) return std::nullopt;
  ChannelValues result;
  for (const Tensor& tensor : tensors) result.lists.push_back(to_reals(ops::broadcast_to(tensor, common.sizes())));
  Ints varying;
  for (size_t own = 0; own < common.rank(); ++own) {
    if (common[own] != 1) varying.push_back(static_cast<int64_t>(own + shape.rank() - common.rank()));
  }
  if (varying.empty()) return result;
  result.first_axis = varying.front();
  result.end_axis = varying.back() + 1;
  for (size_t axis = result.first_axis; axis < result.end_axis; ++axis) {
    if (shape[axis] != common[axis + common.rank() - shape.rank()]) return std::nullopt;
  }
  return result;
}

/// Dequantises integers whose channels may run along several axes, as in the weights of a grouped convolution.
ValueId dequantize_channels(Builder& b, ValueId integers, Quantization quantization, const ChannelValues& channels) {
  quantization.axis = channels.first_axis;
  const auto shared = std::make_shared<const Quantization>(std::move(quantization));
  if (channels.end_axis <= channels.first_axis + 1) return ops::dequantize(b, integers, shared);
  const Ints sizes = b.shape(integers).sizes();
  Ints merged(sizes.begin(), sizes.begin() + static_cast<int64_t>(channels.first_axis));
  merged.push_back(static_cast<int64_t>(channels.channels()));
  merged.insert(merged.end(), sizes.begin() + static_cast<int64_t>(channels.end_axis), sizes.end());
  return ops::reshape(b, ops::dequantize(b, ops::reshape(b, integers, merged), shared), sizes);
}

/// Levels 0 to `levels` - 1 spread over each range. Nothing unless zero is one of them, but for the rounding of the
/// ends, which an FP16 model stores with 11 bits.
std::optional<Quantization> grid_over(const std::vector<double>& lows, const std::vector<double>& highs,
                                      int64_t levels) {
  const auto is_half = [](double x) {
    int exponent = 0;
    const double digits = std::ldexp(std::frexp(x, &exponent), 11);
    return digits == std::floor(digits);
  };
  Quantization grid;
  for (size_t c = 0; c < lows.size(); ++c) {
    const double step = (highs[c] - lows[c]) / static_cast<double>(levels - 1);
    if (!(step > 0) || !std::isnormal(static_cast<float>(step))) return std::nullopt;
    const double zero = -lows[c] / step;
    const bool is_coarse = levels <= kByteLevels && is_half(lows[c]) && is_half(highs[c]);
    const double slack = std::ldexp(static_cast<double>(levels), is_coarse ? -12 : -20);
    if (std::abs(zero - std::round(zero)) > slack || zero < -0.5 || zero > static_cast<double>(levels) - 0.5) {
      return std::nullopt;
    }
    grid.scales.push_back(static_cast<float>(step));
    grid.zero_points.push_back(std::llround(zero));
  }
  return grid;
}

/// How the levels of a FakeQuantize are stored.
struct Storage {
  ElementType type;
  /// What is taken from each level.
  int64_t offset;

  Quantization of(Quantization grid) const {
    for (int64_t& zero_point : grid.zero_points) zero_point -= offset;
    return grid;
  }
};

/// Signed if that needs no zero point and `prefers_signed`; kernels are fastest on signed weights and unsigned data.
Storage storage_for(const Quantization& grid, int64_t levels, bool prefers_signed) {
  const bool is_byte = levels <= kByteLevels;
  const int64_t half = (is_byte ? kByteLevels : kMostLevels) / 2;
  const int64_t zero = grid.zero_points[0];
  if (prefers_signed && ops::has_one_zero_point(grid) && zero <= half && levels - zero <= half) {
    return {is_byte ? ElementType::i8 : ElementType::i16, zero};
  }
  return {is_byte ? ElementType::u8 : ElementType::u16, 0};
}

/// Whether two constants are known, and the first lies below the second throughout.
bool is_known_below(const Builder& b, ValueId low, ValueId high) {
  if (b.constant_value(low) == nullptr || b.constant_value(high) == nullptr) return false;
  const Tensor ends[] = {*b.constant_value(low), *b.constant_value(high)};
  const Ints below = to_integers(Op(ops::Binary{ops::Binary::Function::less}).evaluate(ends)[0]);
  return std::find(below.begin(), below.end(), 0) == below.end();
}

/// The level of each element, from 0 to `levels` - 1, as a float.
ValueId level_in_floats(NodeReader& n, int64_t levels) {
  using namespace ops;
  using B = Binary::Function;
  Builder& b = n.b;
  const ValueId x = n[0], low = n[1], high = n[2];
  const ValueId steps = scalar_like(b, x, static_cast<double>(levels - 1));
  ValueId level = mul(b, sub(b, x, low), div(b, steps, sub(b, high, low)));
  if (is_known_below(b, low, high)) {
    level = unary(b, Unary::Function::clip, level, 0, static_cast<float>(levels - 1));
  } else {
    // A range may be empty, as in a binary network, or inverted.
    level = where(b, binary(b, B::greater, x, binary(b, B::max, low, high)), steps, level);
    level = where(b, binary(b, B::less_or_equal, x, binary(b, B::min, low, high)), scalar_like(b, x, 0), level);
  }
  return unary(b, Unary::Function::round, level);
}

bool is_known_ahead_of_time(const Graph& graph, ValueId value) {
  constexpr int kLongestChain = 8;
  for (int step = 0; step < kLongestChain && graph.constant(value) == nullptr; ++step) {
    const Node* node = graph.producer(value);
    if (node == nullptr || node->inputs.empty()) return false;
    const auto is_fixed = [&](ValueId input) { return !input || graph.constant(input) != nullptr; };
    if (!std::all_of(node->inputs.begin() + 1, node->inputs.end(), is_fixed)) return false;
    value = node->inputs[0];
  }
  return graph.constant(value) != nullptr;
}

/// The FakeQuantize as integers that are dequantised; none if it cannot be put so.
ValueId through_integers(NodeReader& n, int64_t levels) {
  Builder& b = n.b;
  if (levels > kMostLevels || b.element(n[0]) != ElementType::f32) return {};
  const auto ranges = channel_values(b, b.shape(n[0]), {n[1], n[2], n[3], n[4]});
  const auto output = ranges ? grid_over(ranges->lists[2], ranges->lists[3], levels) : std::nullopt;
  if (!output) return {};

  if (is_known_ahead_of_time(b.graph(), n[0]) && b.shape(n[0]).is_static()) {
    const Storage storage = storage_for(*output, levels, true);
    const ValueId offset = ops::scalar_like(b, n[0], static_cast<double>(storage.offset));
    const ValueId stored = ops::cast(b, ops::sub(b, level_in_floats(n, levels), offset), storage.type);
    return dequantize_channels(b, b.constant(value_ahead_of_time(b.graph(), stored)), storage.of(*output), *ranges);
  }

  auto input = grid_over(ranges->lists[0], ranges->lists[1], levels);
  const bool fills_type = levels == kByteLevels || levels == kMostLevels;
  if (!input || !ops::has_one_zero_point(*input) || !ops::has_one_zero_point(*output)) return {};
  if (ranges->end_axis > ranges->first_axis + 1 || (ranges->channels() > 1 && !fills_type)) return {};
  // Output steps of 1 are the levels themselves, which a Convert is about to store.
  const bool gives_levels = output->scales == std::vector<float>(output->scales.size(), 1);
  const Storage storage = storage_for(*output, levels, gives_levels && output->zero_points[0] != 0);
  input->axis = ranges->first_axis;
  const Quantization stored = storage.of(*input);
  const auto zero_point = static_cast<double>(stored.zero_points[0]);
  if (zero_point < ops::lowest_level(storage.type) || zero_point > ops::highest_level(storage.type)) return {};
  const ValueId x = fills_type
                        ? n[0]
                        : ops::unary(b, ops::Unary::Function::clip, n[0], static_cast<float>(ranges->lists[0][0]),
                                     static_cast<float>(ranges->lists[1][0]));
  const ValueId integers = ops::quantize(b, x, std::make_shared<const Quantization>(stored), storage.type);
  if (gives_levels) return ops::dequantize(b, integers, ops::per_tensor(1, output->zero_points[0] - storage.offset));
  return dequantize_channels(b, integers, storage.of(*output), *ranges);
}

bool has_fake_quantize(const Layers& layers) {
  return std::any_of(layers.begin(), layers.end(), [](const Layer& layer) {
    return layer.is("FakeQuantize") ||
           std::any_of(layer.bodies.begin(), layer.bodies.end(),
                       [](const Subnetwork& body) { return has_fake_quantize(body.layers); });
  });
}

}  // namespace

ValueId fake_quantize(NodeReader& n) {
  Builder& b = n.b;
  const int64_t levels = n.data.integer("levels");
  if (levels < 2) throw InvalidModel("it has {} levels", levels);
  if (const ValueId y = through_integers(n, levels)) return y;
  const ValueId step = ops::div(b, ops::sub(b, n[4], n[3]), ops::scalar_like(b, n[0], static_cast<double>(levels - 1)));
  return ops::add(b, ops::mul(b, level_in_floats(n, levels), step), n[3]);
}

ValueId integers_behind(const Builder& b, ValueId x, ElementType type) {
  const Node* node = b.graph().producer(x);
  if (node == nullptr || !node->op.is<ops::DequantizeLinear>() || b.element(node->inputs[0]) != type) return {};
  return ops::same_quantization(ops::quantization_of(b.graph(), *node), ops::per_tensor(1)) ? node->inputs[0]
                                                                                            : ValueId{};
}

ValueId as_dequantization(NodeReader& n) {
  Builder& b = n.b;
  const Node* node = b.graph().producer(n[0]);
  const bool subtracts = node != nullptr && node->op == Op(ops::Binary{ops::Binary::Function::sub});
  const ValueId given_zeros = subtracts ? node->inputs[1] : ValueId{};
  if (subtracts) node = b.graph().producer(node->inputs[0]);
  if (node == nullptr || node->op != Op(ops::Cast{ElementType::f32})) return {};
  const ValueId integers = node->inputs[0];
  const ElementType type = b.element(integers);
  if (is_float(type) || type == ElementType::boolean || size_of(type) > sizeof(std::int16_t)) return {};
  // Elsewhere it is a picture's normalisation or a compressed weight, and is best folded into what follows.
  if (!has_fake_quantize(n.network.document().layers)) return {};

  const auto values =
      channel_values(b, b.shape(integers), {n[1], subtracts ? given_zeros : ops::scalar_like(b, n[0], 0)});
  if (!values || (values->end_axis > values->first_axis + 1 && b.constant_value(integers) == nullptr)) return {};
  Quantization quantization;
  for (size_t c = 0; c < values->channels(); ++c) {
    const auto scale = static_cast<float>(values->lists[0][c]);
    const double zero = values->lists[1][c];
    const bool is_level =
        zero == std::round(zero) && zero >= ops::lowest_level(type) && zero <= ops::highest_level(type);
    if (!is_level || !std::isfinite(scale) || scale <= 0) return {};
    quantization.scales.push_back(scale);
    quantization.zero_points.push_back(static_cast<int64_t>(zero));
  }
  return dequantize_channels(b, integers, std::move(quantization), *values);
}

}  // namespace brink::formats::ir
