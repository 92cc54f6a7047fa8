#include "kernels/attention_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace brink::kernels {
namespace {

/// A mask from here down swallows any product, and leaves no weight beside a score that is above a tenth of it.
constexpr float kDeepMask = -1e30F;

/// How many keys have a position below `bound`, or also equal to it.
int64_t keys_below(const Attention& p, int64_t bound, bool or_equal) {
  if (bound < p.position || (bound == p.position && !or_equal)) return 0;
  const uint64_t distance = static_cast<uint64_t>(bound) - static_cast<uint64_t>(p.position);
  if (!p.counts_positions || distance >= static_cast<uint64_t>(p.key_count)) return p.key_count;
  return static_cast<int64_t>(distance) + (or_equal ? 1 : 0);
}

inline float masked_score(const Attention& p, const AttentionRow& row, int64_t key, float product) {
  const float bias = row.bias != nullptr ? row.bias[key * p.bias.column_step] : 0;
  if (key >= row.seen.begin && key < row.seen.end && (row.keep == nullptr || row.keep[key * p.keep.column_step] != 0))
    return product + bias;
  return (p.adds_product ? product : 0) + p.fill + (p.adds_bias ? bias : 0);
}

}  // namespace

void locate_rows(const Attention& problem, int64_t first, std::span<AttentionRow> rows) {
  const Attention& p = problem;
  int64_t query = first / p.heads;
  int64_t head = first % p.heads;
  for (AttentionRow& row : rows) {
    const int64_t begin = p.first.data != nullptr ? keys_below(p, *p.first.row(head, query), false) : 0;
    const int64_t end = p.last.data != nullptr ? keys_below(p, *p.last.row(head, query), true) : p.key_count;
    row = {p.queries.row(head, query), p.output.row(head, query), p.bias.row(head, query), p.keep.row(head, query),
           Range{begin, std::max(begin, end)}};
    if (++head == p.heads) {
      head = 0;
      ++query;
    }
  }
}

bool share_masks(std::span<const AttentionRow> rows) {
  return std::ranges::all_of(
      rows, [&](const AttentionRow& row) { return row.bias == rows[0].bias && row.keep == rows[0].keep; });
}

Range keys_in_sight(const Attention& problem, std::span<const AttentionRow> rows) {
  const Attention p = problem;
  const bool bounds_hide = p.fill <= kDeepMask && !(p.adds_bias && p.bias.data != nullptr);
  Range sight{p.key_count, 0};
  // The last row of a causal mask sees furthest, so the others need look only beyond that.
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
    const auto is_deep = [&](int64_t key) { return masked_score(p, *row, key, 0) <= kDeepMask; };
    const auto previous = row - (row == rows.rbegin() ? 0 : 1);
    if (previous != row && previous->bias == row->bias && previous->keep == row->keep &&
        previous->seen.begin == row->seen.begin && previous->seen.end == row->seen.end) {
      continue;
    }
    auto [begin, end] = bounds_hide ? row->seen : Range{0, p.key_count};
    while (end > std::max(begin, sight.end) && is_deep(end - 1)) --end;
    while (begin < std::min(end, sight.begin) && is_deep(begin)) ++begin;
    if (begin < end) sight = {std::min(sight.begin, begin), std::max(sight.end, end)};
  }
  return sight.size() > 0 ? sight : Range{};
}

bool needs_all_keys(const Attention& problem, Range sight, float largest) {
  return sight.size() < problem.key_count && !(largest > kDeepMask / 10) &&
         (problem.bias.data != nullptr || std::isfinite(problem.fill));
}

void mask_row(const Attention& problem, const AttentionRow& row, Range keys, float* products) {
  const Attention p = problem;
  const bool keeps_all = row.keep == nullptr || keys.size() == 0 ||
                         (p.keep.column_step == 0 ? *row.keep != 0
                                                  : p.keep.column_step == 1 &&
                                                        std::memchr(row.keep + keys.begin, 0, keys.size()) == nullptr);
  if (keeps_all && row.bias == nullptr && row.seen.begin <= keys.begin && keys.end <= row.seen.end) return;
  for (int64_t i = 0; i < keys.size(); ++i) products[i] = masked_score(p, row, keys.begin + i, products[i]);
}

}  // namespace brink::kernels
