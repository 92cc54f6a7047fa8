#include "kernels/winograd_guard.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "base/integers.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_guard.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// A guard is a vector that starts with the largest magnitude of a tile, and then, for each vector of input channels,
/// their upper and their lower weights. The lower ones add up to 1.
constexpr int64_t guard_index(int64_t channel) { return kLanes + channel / kLanes * kLanes + channel; }

/// A tile's rounding error is up to 1e-5 of its peak. A pixel counts if its magnitude is at least this part of that
/// peak, and a window needs this many that count, which the corner of a padded picture has.
constexpr float kLeastShare = 1.0F / 8;
constexpr int kLeastPixels = 4;

/// Between these, neither the transforms, the products nor the peak's square overflow, or lose digits to underflow.
constexpr float kLeastMagnitude = 1e-15F;
constexpr float kMostMagnitude = 1e18F;
constexpr float kLeastFilter = 1e-12F;
constexpr float kMostFilter = 1e9F;

HWY_INLINE Vec median(Vec a, Vec b, Vec c) { return hn::Max(hn::Min(a, b), hn::Min(hn::Max(a, b), c)); }

/// The magnitudes of the 3x3 kernels from one input channel to a vector of outputs.
struct Kernels {
  Vec sum;
  /// Any four taps include one that is this large: two of them share a column.
  Vec sure;
};

HWY_INLINE Kernels measure_kernels(const float* first_tap, int64_t tap_step) {
  Kernels result{zero(), splat(kInfinity)};
  BRINK_UNROLL
  for (int x = 0; x < 3; ++x) {
    const Vec a = hn::Abs(load(first_tap + x * tap_step));
    const Vec b = hn::Abs(load(first_tap + (x + 3) * tap_step));
    const Vec c = hn::Abs(load(first_tap + (x + 6) * tap_step));
    result = {result.sum + (a + b + c), hn::Min(result.sure, median(a, b, c))};
  }
  return result;
}

/// The magnitude of each filter without the few input channels that may dominate it, since those could be empty.
Vec bulk_of(const std::vector<float>& sums, Vec filter) {
  const Vec factor = splat(4.0F * kLanes / static_cast<float>(sums.size()));
  for (int round = 0; round < 3; ++round) {
    const Vec most = filter * factor;
    filter = zero();
    for (size_t at = 0; at < sums.size(); at += kLanes) filter = filter + hn::Min(load(&sums[at]), most);
  }
  return filter;
}

void make_guard(const Winograd& problem, const UnpackedMatrix& direct, float* guard) {
  const Panels panels(kLanes, kHas32Registers, problem.output_channels);
  const int64_t channels = problem.input_channels;
  std::fill_n(guard, guard_index(round_up(channels, kLanes)), 0.0F);
  // A vector for each input channel: of the filters at hand, and the extremes so far.
  std::vector<float> sums(channels * kLanes);
  std::vector<float> sure(channels * kLanes);
  std::vector<float> upper(channels * kLanes);
  std::vector<float> lower(channels * kLanes, kInfinity);
  // The largest input that leaves every faint filter's response below its bias.
  Vec faint_input = splat(kInfinity);
  std::vector<float> packed(panels.width(0) * (9 * channels + 1));
  for (int64_t panel = 0; panel < panels.count(); ++panel) {
    pack_panel(panels, panel, direct, packed.data());
    const int64_t width = panels.width(panel);
    for (int64_t column = 0; column < width; column += kLanes) {
      const float* biases = &packed[column];
      Vec filter = zero();
      for (int64_t channel = 0; channel < channels; ++channel) {
        const Kernels kernels = measure_kernels(biases + (channel + 1) * width, channels * width);
        store(kernels.sum, &sums[channel * kLanes]);
        store(kernels.sure, &sure[channel * kLanes]);
        filter = filter + kernels.sum;
      }
      // Training leaves filters that have died away. Their weights are anything, and their result is their bias.
      const Vec bias = hn::Abs(load(biases));
      const auto is_faint = hn::Le(filter, hn::Min(bias * splat(1e-3F), splat(kMostFilter)));
      const auto is_ordinary = hn::And(hn::Ge(filter, splat(kLeastFilter)), hn::Le(filter, splat(kMostFilter)));
      if (!hn::AllTrue(Tag(), hn::Or(is_faint, is_ordinary))) return;
      faint_input =
          hn::IfThenElse(hn::And(is_faint, hn::Gt(filter, zero())), hn::Min(faint_input, bias / filter), faint_input);
      const Vec inverse = hn::IfThenZeroElse(is_faint, splat(1) / bulk_of(sums, filter));
      for (int64_t at = 0; at < channels * kLanes; at += kLanes) {
        const Vec least = load(&lower[at]);
        store(hn::Max(load(&upper[at]), load(&sums[at]) * inverse), &upper[at]);
        store(hn::IfThenElse(is_faint, least, hn::Min(least, load(&sure[at]) * inverse)), &lower[at]);
      }
    }
  }

  // The floor lets no channel hide a value that would overflow.
  const float floor = 1.0F / 256 / static_cast<float>(channels);
  int64_t sure_channels = 0;
  float lower_sum = 0;
  for (int64_t channel = 0; channel < channels; ++channel) {
    float* weights = guard + guard_index(channel);
    weights[0] = std::max(floor, hn::GetLane(hn::MaxOfLanes(Tag(), load(&upper[channel * kLanes]))));
    lower_sum += weights[kLanes] = hn::GetLane(hn::MinOfLanes(Tag(), load(&lower[channel * kLanes])));
    sure_channels += weights[kLanes] >= weights[0] / 16384 ? 1 : 0;
  }
  if (2 * sure_channels < channels || lower_sum == kInfinity) return;
  for (int64_t channel = 0; channel < channels; ++channel) guard[guard_index(channel) + kLanes] /= lower_sum;
  // A faint filter's rounding error must stay small beside its bias.
  guard[0] = std::min(kMostMagnitude, hn::GetLane(hn::MinOfLanes(Tag(), faint_input)) * 16);
}

/// Stores the sums of the lanes of four vectors.
HWY_INLINE void store_sums(Vec a, Vec b, Vec c, Vec d, float* sums) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  for (const Vec value : {a, b, c, d}) *sums++ = sum_of_lanes(value);
#else
  // Interleaving works within blocks of four lanes, so each block gets four sums of its own.
  const auto merged = [](Vec x, Vec y) BRINK_INLINE_LAMBDA {
    return hn::InterleaveLower(Tag(), x, y) + hn::InterleaveUpper(Tag(), x, y);
  };
  float blocks[kLanes];
  store(merged(merged(a, c), merged(b, d)), blocks);
  const hn::FixedTag<float, 4> block;
  auto total = hn::LoadU(block, blocks);
  BRINK_UNROLL
  for (int64_t lane = 4; lane < kLanes; lane += 4) total = total + hn::LoadU(block, blocks + lane);
  hn::StoreU(total, block, sums);
#endif
}

/// The magnitudes of a column of a tile: the lower one of each pixel, and then, of each channel's upper peak, the sum
/// and the sum of squares. Errors of different channels add up as squares do.
using Column = std::array<float, 8>;
constexpr size_t kUpper = 6;
constexpr size_t kSquares = 7;

template <int kSide>
HWY_INLINE void measure_column(const float* const (&lines)[kSide], int64_t offset, int64_t channels, const float* guard,
                               Column& column) {
  Vec sums[8] = {zero(), zero(), zero(), zero(), zero(), zero(), zero(), zero()};
  for_vectors(channels, [&](int64_t channel, int64_t count) BRINK_INLINE_LAMBDA {
    const float* weights = guard + kLanes + 2 * channel;
    const Vec lower = load(weights + kLanes);
    Vec peak = zero();
    BRINK_UNROLL
    for (int y = 0; y < kSide; ++y) {
      const Vec magnitude = hn::Abs(load(lines[y] + offset + channel, count));
      sums[y] = fma(magnitude, lower, sums[y]);
      peak = y == 0 ? magnitude : hn::Max(peak, magnitude);
    }
    peak = peak * load(weights);
    sums[kUpper] = sums[kUpper] + peak;
    sums[kSquares] = fma(peak, peak, sums[kSquares]);
  });
  // Max may pass over a NaN, which the other sums keep.
  sums[kUpper] = fma((sums[0] + sums[1] + sums[2]) + (sums[3] + sums[4] + sums[5]), zero(), sums[kUpper]);
  store_sums(sums[0], sums[1], sums[2], sums[3], column.data());
  store_sums(sums[4], sums[5], sums[6], sums[7], column.data() + 4);
}

/// `columns` has zeros outside the picture, and `lines` are those inside. `size` counts the results that are wanted.
template <int kSide>
HWY_NOINLINE bool windows_are_filled(const Column* columns, Range lines, float least, int64_t height, int64_t width) {
  // A byte for each column, and a bit for each of its pixels that counts.
  std::uint64_t counted = 0;
  for (int x = 0; x < kSide; ++x) {
    for (int64_t y = lines.begin; y < lines.end; ++y) counted |= std::uint64_t{columns[x][y] >= least} << (8 * x + y);
  }
  for (int64_t x = 0; x < width; ++x) {
    for (int64_t y = 0; y < height; ++y) {
      if (std::popcount((counted >> (8 * x + y)) & 0x070707U) < kLeastPixels) return false;
    }
  }
  return true;
}

/// Some tiles of one line of tiles. Neighbours share two columns, which are measured once.
template <int kTile>
void check_line(const Winograd& problem, const float* guard, Rows<const float> input, int64_t line, Range tiles,
                bool* is_direct) {
  constexpr int kSide = kTile + 2;
  const Window2d& window = problem.window;
  const int64_t top = window.y.origin(line * kTile);
  const Range inside{std::max<int64_t>(0, -top), std::min<int64_t>(kSide, window.y.input - top)};
  const int64_t height = std::min<int64_t>(kTile, window.y.output - line * kTile);
  // A line of padding is read as the nearest real one, which only makes the tile's magnitude larger.
  const float* lines[kSide];
  for (int y = 0; y < kSide; ++y) lines[y] = input.at(std::clamp<int64_t>(top + y, 0, window.y.input - 1), 0);

  constexpr int64_t kMostTiles = 16;
  std::array<Column, kMostTiles * kTile + 2> columns;
  for (int64_t first = tiles.begin; first < tiles.end; first += kMostTiles) {
    const int64_t count = std::min(kMostTiles, tiles.end - first);
    const int64_t left = window.x.origin(first * kTile);
    for (int64_t x = 0; x < count * kTile + 2; ++x) {
      if (left + x < 0 || left + x >= window.x.input) {
        columns[x] = {};
      } else {
        measure_column(lines, (left + x) * input.step, problem.input_channels, guard, columns[x]);
      }
    }
    for (int64_t tile = 0; tile < count; ++tile, ++is_direct) {
      const Column* own = &columns[tile * kTile];
      const hn::CappedTag<float, 4> part;
      constexpr int kPart = hn::MaxLanes(hn::CappedTag<float, 4>());
      float magnitude = 0;
      float squared_peak = 0;
      auto smallest = hn::Set(part, kInfinity);
      BRINK_UNROLL
      for (int x = 0; x < kSide; ++x) {
        magnitude += own[x][kUpper];
        squared_peak = std::max(squared_peak, own[x][kSquares]);
        BRINK_UNROLL
        for (int y = 0; y < kSide; y += kPart)
          smallest = hn::Min(smallest, hn::LoadU(part, &own[x][std::min(y, kSide - kPart)]));
      }
      // Written so that a NaN fails. A tile of zeros gives exactly its biases.
      if (!(magnitude >= kLeastMagnitude && magnitude <= guard[0])) {
        *is_direct = magnitude != 0;
        continue;
      }
      const float least = std::sqrt(squared_peak) * kLeastShare;
      const bool is_even = inside.size() == kSide && hn::AllTrue(part, hn::Ge(smallest, hn::Set(part, least)));
      const int64_t width = std::min<int64_t>(kTile, window.x.output - (first + tile) * kTile);
      *is_direct = !is_even && !windows_are_filled<kSide>(own, inside, least, height, width);
    }
  }
}

template <int kTile>
void check_tiles(const Winograd& problem, const float* guard, Rows<const float> input, Range tiles, bool* is_direct) {
  const int64_t across = problem.tiles_across();
  for (int64_t line = tiles.begin / across; line * across < tiles.end; ++line) {
    const Range some{std::max<int64_t>(0, tiles.begin - line * across), std::min(across, tiles.end - line * across)};
    check_line<kTile>(problem, guard, input, line, some, is_direct);
    is_direct += some.size();
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

int64_t winograd_guard_size(Isa isa, const Winograd& problem) {
  return lanes(isa) + 2 * round_up(problem.input_channels, lanes(isa));
}

void make_winograd_guard(Isa isa, const Winograd& problem, const UnpackedMatrix& direct, float* guard) {
  BRINK_DISPATCH(isa, make_guard)(problem, direct, guard);
}

void find_direct_tiles(Isa isa, const Winograd& problem, const float* guard, Rows<const float> input, Range tiles,
                       bool* is_direct) {
  const auto kernel = problem.tile == 4 ? BRINK_DISPATCH(isa, check_tiles<4>) : BRINK_DISPATCH(isa, check_tiles<2>);
  kernel(problem, guard, input, tiles, is_direct);
}

}  // namespace brink::kernels
#endif
