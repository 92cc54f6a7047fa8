// A trial is a scale and a range of levels. It rounds the block, and is judged with the scale that least squares then
// give those levels. The trials stretch the block's range over somewhat more or fewer levels than there are.
#include "transform/quantize/block_rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/half.h"
#include "base/numbers.h"
#include "ops/core/elements.h"

namespace brink::quantizer {
namespace {

using Quad [[gnu::vector_size(16)]] = float;

/// Adding this rounds a small number to a whole one.
constexpr float kWholeBias = 0x1.8p23F;

struct Grid {
  float scale = 0;
  /// The levels, less the zero point.
  float low = 0;
  float high = 0;
};

class BlockSearch {
 public:
  /// `count` floats that lie `step` apart.
  BlockSearch(const float* first, int64_t count, int64_t step) : quads_(ceil_div(count, 4)) {
    values_[quads_ - 1] = Quad{};
    for (int64_t i = 0; i < count; ++i) {
      const float value = values_[i / 4][i % 4] = first[i * step];
      least_ = std::min(least_, value);
      most_ = std::max(most_, value);
    }
    // So that no square overflows or vanishes.
    unit_ = std::max({-least_, most_, std::numeric_limits<float>::min()});
    for (int64_t i = 0; i < quads_; ++i) values_[i] /= unit_;
    least_ /= unit_;
    most_ /= unit_;
  }

  Grid best(const BlockScheme& scheme) {
    const auto levels = static_cast<float>(1 << scheme.bits);
    best_ = scheme.symmetric ? Grid{0, -levels / 2, levels / 2 - 1} : Grid{0, 0, levels - 1};
    if (most_ - least_ < 0.5F) return best_;
    for (const float stretch : {0.0F, 0.25F, -0.25F, 0.5F, -0.5F, 0.75F, -0.75F, 1.0F, 1.4F}) {
      if (scheme.symmetric) {
        // The extreme goes to the side that has one level more.
        try_grid({(most_ > -least_ ? most_ : least_) / -(levels / 2 + stretch), -levels / 2, levels / 2 - 1});
        continue;
      }
      const float scale = (most_ - least_) / (levels - 1 + stretch);
      const float centred = std::floor((levels - 1 - (most_ + least_) / scale) / 2);
      for (const float wanted : {centred, centred + 1}) {
        const float zero_point = std::clamp(wanted, 0.0F, levels - 1);
        try_grid({scale, -zero_point, levels - 1 - zero_point});
      }
    }
    return {best_.scale * unit_, best_.low, best_.high};
  }

 private:
  void try_grid(const Grid& grid) {
    const float inverse = 1 / grid.scale;
    const Quad low = Quad{} + grid.low;
    const Quad high = Quad{} + grid.high;
    Quad products{};
    Quad squares{};
    for (int64_t i = 0; i < quads_; ++i) {
      Quad level = (values_[i] * inverse + kWholeBias) - kWholeBias;
      level = level < low ? low : level;
      level = level > high ? high : level;
      products += level * values_[i];
      squares += level * level;
    }
    const float scale =
        (products[0] + products[1] + products[2] + products[3]) / (squares[0] + squares[1] + squares[2] + squares[3]);
    // The error itself is summed: with 8 bits, it is lost in the rounding of the two sums above.
    Quad errors{};
    for (int64_t i = 0; i < quads_; ++i) {
      Quad level = (values_[i] * inverse + kWholeBias) - kWholeBias;
      level = level < low ? low : level;
      level = level > high ? high : level;
      const Quad error = level * scale - values_[i];
      errors += error * error;
    }
    const float error = errors[0] + errors[1] + errors[2] + errors[3];
    if (error < least_error_) {
      least_error_ = error;
      best_ = {scale, grid.low, grid.high};
    }
  }

  std::array<Quad, kLongestBlock / 4> values_;
  int64_t quads_;
  float least_ = 0;
  float most_ = 0;
  float unit_ = 1;
  float least_error_ = HUGE_VALF;
  Grid best_;
};

/// For 4 bits, the 8 digits of bf16 are plenty, and the CPU then holds the scales in half the memory.
float storable(float scale, ElementType type, int bits) {
  if (type == ElementType::f16) return f16_to_float(to_f16(scale));
  return type == ElementType::bf16 || bits == 4 ? bf16_to_float(to_bf16(scale)) : scale;
}

struct Energies {
  double signal = 0;
  double noise = 0;
};

}  // namespace

std::optional<RoundedBlocks> round_in_blocks(const Tensor& weights, size_t axis, const BlockScheme& scheme,
                                             ThreadPool& pool) {
  const Tensor floats = converted(weights, ElementType::f32);
  if (!std::ranges::all_of(floats.values<float>(), [](float value) { return std::isfinite(value); }))
    return std::nullopt;
  const ops::Lines lines(weights.shape(), axis);
  Ints shape = weights.shape();
  const int64_t blocks = shape[axis] = ceil_div(lines.length, scheme.block);
  RoundedBlocks result{Tensor(scheme.symmetric ? ElementType::i8 : ElementType::u8, weights.shape()),
                       Tensor(ElementType::f32, shape), scheme.symmetric ? Tensor() : Tensor(ElementType::u8, shape)};
  const float* values = floats.values<float>().data();
  float* scales = result.scales.values<float>().data();

  const auto round_block = [&](int64_t index, Energies& energies) {
    const int64_t start = index / lines.inner % blocks * scheme.block;
    const int64_t first = (index / lines.inner / blocks * lines.length + start) * lines.inner + index % lines.inner;
    const int64_t count = std::min<int64_t>(scheme.block, lines.length - start);
    const Grid grid = BlockSearch(values + first, count, lines.inner).best(scheme);
    const float scale = scales[index] = storable(grid.scale, weights.type(), scheme.bits);
    const int zero_point = scheme.symmetric ? 0 : static_cast<int>(-grid.low);
    if (!scheme.symmetric) result.zero_points.data()[index] = static_cast<std::byte>(zero_point);
    for (int64_t at = first, end = first + count * lines.inner; at != end; at += lines.inner) {
      const float level =
          scale != 0 ? (std::clamp(values[at] / scale, grid.low, grid.high) + kWholeBias) - kWholeBias : 0;
      result.levels.data()[at] = static_cast<std::byte>(static_cast<int>(level) + zero_point);
      const double error = double{level} * scale - values[at];
      energies.signal += double{values[at]} * values[at];
      energies.noise += error * error;
    }
  };
  std::array<Energies, 64> parts;
  pool.run(std::ssize(parts), [&](int64_t part, int) {
    Energies own;
    const auto start_of = [&](int64_t index) { return result.scales.size() * index / std::ssize(parts); };
    for (int64_t index = start_of(part), end = start_of(part + 1); index < end; ++index) round_block(index, own);
    parts[part] = own;
  });

  Energies all;
  for (const Energies& part : parts) all = {all.signal + part.signal, all.noise + part.noise};
  result.snr_db = all.noise > 0 ? 10 * std::log10(all.signal / all.noise) : HUGE_VAL;
  result.scales = converted(result.scales, weights.type());
  return result;
}

}  // namespace brink::quantizer
