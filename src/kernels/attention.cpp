// Attention for many queries. A tile of them lies in the lanes, so scores are [key][query] and results [column][query].
// Then both products broadcast single elements of K and V, which need no packing, any size of head wastes nothing, and
// the softmax works down the lanes. It keeps a running maximum and total, so only one block of scores exists at a time.
#include "kernels/attention.h"

#include <algorithm>

#include "base/integers.h"
#include "kernels/attention_rows.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

#ifndef BRINK_KERNELS_ATTENTION_SIZES
#define BRINK_KERNELS_ATTENTION_SIZES
namespace brink::kernels {
namespace {

/// With four rows of sums and one broadcast, three vectors of queries fill 16 registers.
constexpr int64_t kTileVectors = 3;
/// A multiple of every height of sums. With 24 queries and heads of 64, scores, queries, results and values take 33 KB.
constexpr int64_t kBlockKeys = 48;

}  // namespace
}  // namespace brink::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// A matrix of floats that are read one at a time.
struct Scalars {
  const float* data;
  int64_t row_step;
  int64_t depth_step;
};

template <int64_t kVectors>
class QueryTile {
 public:
  QueryTile(const Attention& problem, std::span<const AttentionRow> rows, float* scratch)
      : p_(problem),
        rows_(rows),
        shares_masks_(share_masks(rows)),
        queries_(scratch),
        results_(queries_ + p_.key_size * kWidth),
        scores_(results_ + p_.value_size * kWidth) {}

  void run() {
    // Idle lanes repeat the last row.
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const float* query = row(lane).query;
      for (int64_t i = 0; i < p_.key_size; ++i) queries_[i * kWidth + lane] = query[i * p_.queries.column_step];
    }
    for (float* at = queries_; at != results_; at += kLanes) store(load(at) * splat(p_.factor), at);

    const Range sight = keys_in_sight(p_, rows_);
    accumulate(sight);
    if (needs_all_keys(p_, sight, *std::min_element(largest_, largest_ + kWidth))) accumulate({0, p_.key_count});

    for (int64_t v = 0; v < kWidth; v += kLanes) {
      const Vec inverse = splat(1) / load(totals_ + v);
      for (float* at = results_ + v; at < scores_; at += kWidth) store(load(at) * inverse, at);
    }
    for (int64_t lane = 0; lane < std::ssize(rows_); ++lane) {
      float* output = rows_[lane].output;
      for (int64_t i = 0; i < p_.value_size; ++i) output[i] = results_[i * kWidth + lane];
      if (is_zeroed(p_, totals_[lane])) std::fill_n(output, p_.value_size, 0.0F);
    }
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;
  static constexpr int64_t kHeight = kHas32Registers || kVectors == 1 ? 8 : 12 / kVectors;

  const AttentionRow& row(int64_t lane) const { return rows_[std::min(lane, std::ssize(rows_) - 1)]; }

  /// c = a b, or with `decay`, c * decay + a b. The rows of b and c have a float for each lane.
  template <int64_t kRows>
  static HWY_INLINE void multiply_rows(Scalars a, const float* b, int64_t depth, const float* decay, float* c) {
    Vec sums[kRows * kVectors];
    BRINK_UNROLL
    for (Vec& sum : sums) sum = zero();
    for (const float* end = b + depth * kWidth; b != end; b += kWidth, a.data += a.depth_step) {
      Vec lanes[kVectors];
      BRINK_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) lanes[v] = load(b + v * kLanes);
      BRINK_UNROLL
      for (int64_t r = 0; r < kRows; ++r) {
        const Vec factor = splat(a.data[r * a.row_step]);
        BRINK_UNROLL
        for (int64_t v = 0; v < kVectors; ++v) sums[r * kVectors + v] = fma(factor, lanes[v], sums[r * kVectors + v]);
      }
    }
    BRINK_UNROLL
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      float* at = c + i * kLanes;
      store(decay != nullptr ? fma(load(at), load(decay + i % kVectors * kLanes), sums[i]) : sums[i], at);
    }
  }

  template <int64_t kRows = kHeight>
  static HWY_NOINLINE void multiply(Scalars a, int64_t rows, const float* b, int64_t depth, const float* decay,
                                    float* c) {
    for (; rows >= kRows; rows -= kRows, a.data += kRows * a.row_step, c += kRows * kWidth)
      multiply_rows<kRows>(a, b, depth, decay, c);
    if constexpr (kRows > 1) {
      if (rows > 0) multiply<(kRows > 4 ? 4 : kRows / 2)>(a, rows, b, depth, decay, c);
    }
  }

  void accumulate(Range keys) {
    std::fill(results_, scores_, 0.0F);
    std::fill_n(totals_, kWidth, 0.0F);
    // Not -inf, which a masked score could not be subtracted from.
    std::fill_n(largest_, kWidth, std::numeric_limits<float>::lowest());
    for (int64_t first = keys.begin; first < keys.end; first += kBlockKeys) {
      const Range block{first, std::min(keys.end, first + kBlockKeys)};
      multiply({p_.keys.row(0, first), p_.keys.row_step, p_.keys.column_step}, block.size(), queries_, p_.key_size,
               nullptr, scores_);
      if (p_.softcap != 0) {
        for (float* at = scores_; at != scores_ + block.size() * kWidth; at += kLanes)
          store(tanh(load(at)) * splat(p_.softcap), at);
      }
      mask(block);
      float decay[kWidth];
      exponentiate(block, decay);
      multiply({p_.values.row(0, first), p_.values.column_step, p_.values.row_step}, p_.value_size, scores_,
               block.size(), decay, results_);
    }
  }

  /// Turns scores into weights against the new maximum. `decay` gets what that does to the earlier ones.
  void exponentiate(Range block, float* decay) {
    const float* end = scores_ + block.size() * kWidth;
    Vec largest[kVectors];
    Vec totals[kVectors];
    BRINK_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      largest[v] = load(largest_ + v * kLanes);
      totals[v] = zero();
    }
    for (const float* at = scores_; at != end; at += kWidth) {
      BRINK_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) largest[v] = at_least(largest[v], load(at + v * kLanes));
    }
    for (int64_t key = block.begin; key < block.end; ++key) {
      // This loop leaves memory idle, and the rows of one head may be too far apart for the processor to guess.
      prefetch_row(p_.values, key, p_.value_size);
      prefetch_row(p_.keys, key + kBlockKeys, p_.key_size);
      float* at = scores_ + (key - block.begin) * kWidth;
      BRINK_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        const Vec weight = exp_of_negative(load(at + v * kLanes) - largest[v]);
        store(weight, at + v * kLanes);
        totals[v] = totals[v] + weight;
      }
    }
    BRINK_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      const Vec factor = exp_of_negative(load(largest_ + v * kLanes) - largest[v]);
      store(factor, decay + v * kLanes);
      store(fma(load(totals_ + v * kLanes), factor, totals[v]), totals_ + v * kLanes);
      store(largest[v], largest_ + v * kLanes);
    }
  }

  /// The block's columns of a mask as floats: one for each key if the rows share it, and else [key][query].
  template <class Element>
  void gather_mask(const Element* AttentionRow::* mask, int64_t step, Range block, float* to) const {
    const int64_t width = shares_masks_ ? 1 : kWidth;
    for (int64_t lane = 0; lane < width; ++lane) {
      const Element* from = row(lane).*mask + block.begin * step;
      for (int64_t key = 0; key < block.size(); ++key) to[key * width + lane] = from[key * step];
    }
  }

  void mask(Range block) {
    const bool has_bias = p_.bias.data != nullptr;
    bool has_keep = p_.keep.data != nullptr;
    float* biases = scores_ + kBlockKeys * kWidth;
    float* keeps = biases + kBlockKeys * kWidth;
    if (has_keep) gather_mask(&AttentionRow::keep, p_.keep.column_step, block, keeps);
    has_keep = has_keep && (!shares_masks_ || std::count(keeps, keeps + block.size(), 0.0F) > 0);
    const auto sees_all = [&](const AttentionRow& one) {
      return one.seen.begin <= block.begin && block.end <= one.seen.end;
    };
    const bool hides = has_keep || !std::ranges::all_of(rows_, sees_all);
    if (!hides && !has_bias) return;
    if (has_bias) gather_mask(&AttentionRow::bias, p_.bias.column_step, block, biases);

    float begins[kWidth] = {};
    float ends[kWidth] = {};
    for (int64_t lane = 0; hides && lane < kWidth; ++lane) {
      begins[lane] = static_cast<float>(row(lane).seen.begin - block.begin);
      ends[lane] = static_cast<float>(row(lane).seen.end - block.begin);
    }
    for (int64_t key = 0; key < block.size(); ++key) {
      BRINK_UNROLL
      for (int64_t v = 0; v < kWidth; v += kLanes) {
        const int64_t at = key * kWidth + v;
        const auto lanes_of = [&](const float* gathered) BRINK_INLINE_LAMBDA {
          return shares_masks_ ? splat(gathered[key]) : load(gathered + at);
        };
        const Vec product = load(scores_ + at);
        const Vec bias = has_bias ? lanes_of(biases) : zero();
        Vec score = product + bias;
        if (hides) {
          const Vec index = splat(static_cast<float>(key));
          auto is_seen = hn::And(hn::Ge(index, load(begins + v)), hn::Lt(index, load(ends + v)));
          if (has_keep) is_seen = hn::And(is_seen, hn::Gt(lanes_of(keeps), zero()));
          score = hn::IfThenElse(
              is_seen, score, (p_.adds_product ? product : zero()) + splat(p_.fill) + (p_.adds_bias ? bias : zero()));
        }
        store(score, scores_ + at);
      }
    }
  }

  const Attention p_;
  std::span<const AttentionRow> rows_;
  bool shares_masks_;
  // One after the other in the scratch memory. The two masks of a block follow its scores.
  float* queries_;
  float* results_;
  float* scores_;
  float largest_[kWidth] = {};
  float totals_[kWidth] = {};
};

void attend_in_tiles(const Attention& problem, Range rows, float* scratch) {
  AttentionRow located[kTileVectors * kLanes];
  while (rows.size() > 0) {
    const int64_t left = ceil_div(rows.size(), kLanes);
    // A single vector is bound by its loads, so four go as two and two.
    const int64_t vectors = left == kTileVectors + 1 ? 2 : std::min(left, kTileVectors);
    const std::span tile(located, std::min(rows.size(), vectors * kLanes));
    locate_rows(problem, rows.begin, tile);
    if (vectors == 1) QueryTile<1>(problem, tile, scratch).run();
    if (vectors == 2) QueryTile<2>(problem, tile, scratch).run();
    if (vectors == 3) QueryTile<3>(problem, tile, scratch).run();
    rows.begin += std::ssize(tile);
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

int64_t attention_tile_rows(Isa isa) { return kTileVectors * lanes(isa); }

int64_t attention_scratch_floats(Isa isa, const Attention& problem, int64_t rows) {
  const int64_t sizes = problem.key_size + problem.value_size;
  const int64_t for_tiles = attention_tile_rows(isa) * (sizes + 3 * kBlockKeys);
  const int64_t for_few = std::min(rows, kFewRows) * (sizes + problem.key_count + 3 * lanes(isa));
  return round_up(std::max(for_tiles, for_few), 16);
}

void attend(Isa isa, const Attention& problem, Range rows, float* scratch) {
  if (rows.size() > kFewRows || problem.keys.column_step != 1 || problem.values.column_step != 1 ||
      std::min(problem.key_size, problem.value_size) < lanes(isa)) {
    return BRINK_DISPATCH(isa, attend_in_tiles)(problem, rows, scratch);
  }
  AttentionRow located[kFewRows];
  const std::span few(located, rows.size());
  locate_rows(problem, rows.begin, few);
  attend_few(isa, problem, few, scratch);
}

}  // namespace brink::kernels
#endif
