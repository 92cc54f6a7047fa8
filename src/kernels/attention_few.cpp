// Attention for a decoder's token: up to four rows, which is bound by reading the keys and values. Each is read once
// for all the rows, and a long cache from four places at once, which memory serves faster than one. A size that is no
// multiple of the vector ends with one that overlaps the one before.
#include <algorithm>
#include <cstring>

#include "base/integers.h"
#include "kernels/attention_rows.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention_few.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// The sums of neighbouring lanes: those of `low`, then those of `high`.
HWY_INLINE Vec sums_of_pairs(Vec low, Vec high) {
#if HWY_TARGET == HWY_SCALAR
  return low + high;  // Never called: one lane has no pairs.
#else
  return hn::ConcatEven(Tag(), high, low) + hn::ConcatOdd(Tag(), high, low);
#endif
}

template <int64_t kRows>
class FewQueries {
 public:
  FewQueries(const Attention& problem, const AttentionRow* rows, float* scratch)
      : p_(problem),
        rows_(rows),
        whole_(p_.key_size / kLanes * kLanes),
        score_step_(round_up(p_.key_count, kLanes)),
        queries_(scratch),
        results_(queries_ + kRows * (whole_ + kLanes)),
        scores_(results_ + kRows * round_up(p_.value_size, kLanes)) {}

  void run() {
    // As [vector][row][lane]. The vector that overlaps is zero in the lanes that come twice.
    for (int64_t r = 0; r < kRows; ++r) {
      for (int64_t i = 0; i < whole_ + kLanes; ++i) {
        const int64_t column = i < whole_ ? i : i - whole_ + p_.key_size - kLanes;
        queries_[(i / kLanes * kRows + r) * kLanes + i % kLanes] =
            i < whole_ || column >= whole_ ? rows_[r].query[column * p_.queries.column_step] * p_.factor : 0;
      }
    }
    Range keys = keys_in_sight(p_, {rows_, kRows});
    if (needs_all_keys(p_, keys, weigh_keys(keys))) weigh_keys(keys = {0, p_.key_count});

    const int64_t vectors = ceil_div(p_.value_size, kLanes);
    std::fill(results_, scores_, 0.0F);
    const int64_t share = share_of(keys);
    for (int64_t i = 0; i < share; i += kRunKeys / kStreams) {
      const int64_t first = keys.begin + i;
      add_values<kMostVectors, kStreams>({first, first + kRunKeys / kStreams}, share, scores_ + i, {0, vectors});
    }
    for (int64_t first = keys.begin + kStreams * share; first < keys.end; first += kRunKeys)
      add_values<kMostVectors, 1>({first, std::min(keys.end, first + kRunKeys)}, 0, scores_ + (first - keys.begin),
                                  {0, vectors});
    for (int64_t r = 0; r < kRows; ++r) {
      const Vec inverse = splat(1 / totals_[r]);
      for (int64_t v = 0; v < vectors; ++v) {
        const Vec result = load(results_ + (v * kRows + r) * kLanes) * inverse;
        store(is_zeroed(p_, totals_[r]) ? zero() : result, rows_[r].output + column_of(v));
      }
    }
  }

 private:
  /// So many values stay in the L1 cache while their columns are visited.
  static constexpr int64_t kRunKeys = 32;
  /// Of sums for each row, within 16 registers.
  static constexpr int64_t kMostVectors = kRows == 1 ? 8 : kRows == 4 && !kHas32Registers ? 2 : 4;
  /// Keys whose products are summed side by side, to hide the latency of a multiply-add.
  static constexpr int64_t kKeysAtOnce = std::min<int64_t>(kLanes, kRows <= 2 ? 4 : 2);

  static constexpr int64_t kStreams = std::min<int64_t>(4, kLanes);
  /// The neighbouring keys that each stream gives to a vector of products.
  static constexpr int64_t kStreamLanes = kLanes / kStreams;

  /// The keys of each stream. Those that are left over are read in order.
  static int64_t share_of(Range keys) {
    constexpr int64_t kLeastKeys = 128;
    return keys.size() < kLeastKeys ? 0 : keys.size() / kRunKeys * (kRunKeys / kStreams);
  }

  int64_t column_of(int64_t vector) const { return std::min(vector * kLanes, p_.value_size - kLanes); }

  /// For each row, a vector in which each of kKeys keys has an equal share of the lanes, which add up to its product.
  /// They are key_of(first) and so on, which also prefetches.
  template <int64_t kKeys, class KeyOf>
  HWY_INLINE void dot(int64_t first, const KeyOf& key_of, Vec* products) const {
    constexpr int64_t kParts = kKeys > kKeysAtOnce ? 2 : kKeys;
    Vec sums[kParts * kRows];
    if constexpr (kKeys > kKeysAtOnce) {
      dot<kKeys / 2>(first, key_of, sums);
      dot<kKeys / 2>(first + kKeys / 2, key_of, sums + kRows);
    } else {
      const float* keys[kKeys];
      BRINK_UNROLL
      for (int64_t k = 0; k < kKeys; ++k) keys[k] = key_of(first + k);
      BRINK_UNROLL
      for (Vec& sum : sums) sum = zero();
      const auto include = [&](int64_t i, const auto& vector_of) BRINK_INLINE_LAMBDA {
        BRINK_UNROLL
        for (int64_t k = 0; k < kKeys; ++k) {
          const Vec key = vector_of(keys[k]);
          BRINK_UNROLL
          for (int64_t r = 0; r < kRows; ++r)
            sums[k * kRows + r] = fma(key, load(queries_ + i * kRows + r * kLanes), sums[k * kRows + r]);
        }
      };
      for (int64_t i = 0; i < whole_; i += kLanes)
        include(i, [&](const float* key) BRINK_INLINE_LAMBDA { return load(key + i); });
      if (whole_ < p_.key_size) {
        const auto is_repeated = hn::FirstN(Tag(), whole_ + kLanes - p_.key_size);
        include(whole_, [&](const float* key) BRINK_INLINE_LAMBDA {
          return hn::IfThenZeroElse(is_repeated, load(key + p_.key_size - kLanes));
        });
      }
    }
    BRINK_UNROLL
    for (int64_t r = 0; r < kRows; ++r) {
      if constexpr (kParts == 1) products[r] = sums[r];
      if constexpr (kParts >= 2) products[r] = sums_of_pairs(sums[r], sums[kRows + r]);
      if constexpr (kParts == 4)
        products[r] = sums_of_pairs(products[r], sums_of_pairs(sums[2 * kRows + r], sums[3 * kRows + r]));
    }
  }

  HWY_INLINE void multiply_in_streams(int64_t first, int64_t share) {
    constexpr int64_t kKeysAhead = 6;
    for (int64_t i = 0; i < share; i += kStreamLanes) {
      const auto key_of = [&](int64_t lane) BRINK_INLINE_LAMBDA {
        const int64_t key = first + lane / kStreamLanes * share + i + lane % kStreamLanes;
        prefetch_row(p_.keys, key + kKeysAhead, p_.key_size);
        return p_.keys.data + key * p_.keys.row_step;
      };
      Vec products[kRows];
      dot<kLanes>(0, key_of, products);
      BRINK_UNROLL
      for (int64_t r = 0; r < kRows; ++r) {
        float lanes[kLanes];
        store(products[r], lanes);
        BRINK_UNROLL
        for (int64_t s = 0; s < kStreams; ++s)
          std::memcpy(scores_ + r * score_step_ + s * share + i, lanes + s * kStreamLanes, sizeof(float[kStreamLanes]));
      }
    }
  }

  /// Of the keys in sight, from the one at `done` on.
  HWY_INLINE void multiply_in_order(Range keys, int64_t done) {
    const auto key_of = [&](int64_t key) BRINK_INLINE_LAMBDA {
      // The first values follow the last keys.
      const int64_t ahead = key + kRunKeys;
      ahead < keys.end ? prefetch_row(p_.keys, ahead, p_.key_size)
                       : prefetch_row(p_.values, keys.begin + ahead - keys.end, p_.value_size);
      return p_.keys.data + std::min(key, keys.end - 1) * p_.keys.row_step;
    };
    for (int64_t i = done; i < keys.size(); i += kLanes) {
      Vec products[kRows];
      dot<kLanes>(keys.begin + i, key_of, products);
      BRINK_UNROLL
      for (int64_t r = 0; r < kRows; ++r) store(products[r], scores_ + r * score_step_ + i);
    }
  }

  /// Leaves each row's weights and their total. Returns the least of the rows' largest scores.
  HWY_NOINLINE float weigh_keys(Range keys) {
    const int64_t share = share_of(keys);
    multiply_in_streams(keys.begin, share);
    multiply_in_order(keys, kStreams * share);
    float least = kInfinity;
    for (int64_t r = 0; r < kRows; ++r) {
      float* scores = scores_ + r * score_step_;
      float* end = scores + round_up(keys.size(), kLanes);
      for (float* at = scores; p_.softcap != 0 && at != end; at += kLanes)
        store(tanh(load(at)) * splat(p_.softcap), at);
      mask_row(p_, rows_[r], keys, scores);
      std::fill(scores + keys.size(), end, -kInfinity);
      Vec largest = splat(std::numeric_limits<float>::lowest());
      for (const float* at = scores; at != end; at += kLanes) largest = at_least(largest, load(at));
      largest = hn::MaxOfLanes(Tag(), largest);
      Vec total = zero();
      for (float* at = scores; at != end; at += kLanes) {
        const Vec weight = exp_of_negative(load(at) - largest);
        store(weight, at);
        total = total + weight;
      }
      totals_[r] = sum_of_lanes(total);
      least = std::min(least, hn::GetLane(largest));
    }
    return least;
  }

  /// Adds the weighted values to those vectors of the results, which lie as [vector][row][lane]. They are those of
  /// `keys`, and of as many again in each further stream, `apart` from the one before.
  template <int64_t kVectors, int64_t kAtOnce>
  HWY_INLINE void add_values(Range keys, int64_t apart, const float* weights, Range vectors) {
    constexpr int64_t kKeysAhead = kRunKeys / kAtOnce;
    const int64_t row_step = p_.values.row_step;
    for (; vectors.size() >= kVectors; vectors.begin += kVectors) {
      Vec sums[kVectors * kRows];
      BRINK_UNROLL
      for (Vec& sum : sums) sum = zero();
      const int64_t first_column = column_of(vectors.begin);
      const int64_t to_last = column_of(vectors.begin + kVectors - 1) - first_column;
      const float* value = p_.values.row(0, keys.begin) + first_column;
      // Over all the columns, dense rows are fetched in the order of their addresses.
      const bool is_dense = row_step == p_.value_size;
      const float* ahead = value + kKeysAhead * row_step + (is_dense ? first_column * (kKeysAhead - 1) : 0);
      const int64_t ahead_step = is_dense ? kVectors * kLanes : row_step;
      for (int64_t key = 0; key < keys.size(); ++key, value += row_step, ahead += ahead_step) {
        BRINK_UNROLL
        for (int64_t s = 0; s < kAtOnce; ++s) {
          BRINK_UNROLL
          for (int64_t v = 0; v < kVectors * kLanes; v += 16) __builtin_prefetch(ahead + s * apart * row_step + v);
          Vec factors[kRows];
          BRINK_UNROLL
          for (int64_t r = 0; r < kRows; ++r) factors[r] = splat(weights[r * score_step_ + s * apart + key]);
          BRINK_UNROLL
          for (int64_t v = 0; v < kVectors; ++v) {
            const Vec part = load(value + s * apart * row_step + (v + 1 < kVectors ? v * kLanes : to_last));
            BRINK_UNROLL
            for (int64_t r = 0; r < kRows; ++r) sums[v * kRows + r] = fma(part, factors[r], sums[v * kRows + r]);
          }
        }
      }
      BRINK_UNROLL
      for (int64_t i = 0; i < kVectors * kRows; ++i) {
        float* at = results_ + (vectors.begin * kRows + i) * kLanes;
        store(load(at) + sums[i], at);
      }
    }
    if constexpr (kVectors > 1)
      add_values<kRows == 1 ? kVectors - 1 : kVectors / 2, kAtOnce>(keys, apart, weights, vectors);
  }

  const Attention p_;
  const AttentionRow* rows_;
  /// The elements of a key that fill vectors.
  int64_t whole_;
  int64_t score_step_;
  // One after the other in the scratch memory.
  float* queries_;
  float* results_;
  float* scores_;
  float totals_[kRows] = {};
};

void attend_few(const Attention& problem, std::span<const AttentionRow> rows, float* scratch) {
  static_assert(kFewRows == 4);
  if (rows.size() == 1) FewQueries<1>(problem, rows.data(), scratch).run();
  if (rows.size() == 2) FewQueries<2>(problem, rows.data(), scratch).run();
  if (rows.size() == 3) FewQueries<3>(problem, rows.data(), scratch).run();
  if (rows.size() == 4) FewQueries<4>(problem, rows.data(), scratch).run();
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void attend_few(Isa isa, const Attention& problem, std::span<const AttentionRow> rows, float* scratch) {
  BRINK_DISPATCH(isa, attend_few)(problem, rows, scratch);
}

}  // namespace brink::kernels
#endif
