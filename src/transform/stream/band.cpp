// Finds the keys that each query of an attention may see. A few rows at a long length tell how wide the band is, or
// that it reaches back to the start. The whole mask at a few times that width then gives its period, and two more
// lengths show that it does not move with the end.
//
// At a fixed length there is only the one mask. Unless it shows where its look-back ends, nothing says what a longer
// sequence would see, and the stream is held to that length.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/elements.h"
#include "transform/stream/masks.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

/// A score that is lowered by this much is hidden: e to the -104 is already zero in f32.
constexpr double kLeastGap = 1000;
constexpr double kNoGap = std::numeric_limits<double>::infinity();
constexpr int64_t kFarFrames = 1 << 15;
constexpr int64_t kLeastMaskFrames = 96;
/// A wider band is left to a state that grows, and its mask to the model's own nodes.
constexpr int64_t kWidestBand = 1024;
/// For a mask that must be evaluated whole to be known at all.
constexpr int64_t kMostMaskFrames = 2048;

/// The first and last key that a query may see, in any head.
struct Extent {
  int64_t first = INT64_MAX;
  int64_t last = -1;

  bool is_empty() const { return last < 0; }
};

struct View {
  std::vector<Extent> rows;
  int64_t keys = 0;
  double gap = kNoGap;
  /// How far the first row's last key is lowered, if it is not hidden.
  double last_lowered = 0;
};

/// Of every query, or only of `row`.
View view_at(Walk& walk, const Scores& scores, int64_t length, std::optional<int64_t> row = {}) {
  const Tensor offsets = Sampler(walk, scores.keys.input(), length, row).offsets(scores.value, scores.axes);
  const Matrices matrices(offsets.shape(), scores.axes);
  const int64_t queries = scores.queries(length);
  View view{std::vector<Extent>(static_cast<size_t>(row ? 1 : queries)), scores.keys(length)};
  if ((matrices.columns != 1 && matrices.columns != view.keys) ||
      (matrices.rows != 1 && matrices.rows != std::ssize(view.rows))) {
    throw Blocked{"has a mask of another size than its scores in"};
  }
  const std::vector<double> values = to_reals(offsets);
  for (const int64_t start : matrices.starts) {
    for (int64_t i = 0; i < std::ssize(view.rows); ++i) {
      const auto at = [&](int64_t key) { return values[start + matrices.at(i, key)]; };
      // A softmax ignores what all scores share, and the sequence may end before any later key.
      const int64_t certain = std::min(view.keys - 1, row.value_or(i) + std::max<int64_t>(0, view.keys - queries));
      double highest = -kNoGap;
      for (int64_t key = 0; key <= certain; ++key) highest = std::max(highest, at(key));
      Extent& extent = view.rows[i];
      for (int64_t key = 0; key < view.keys; ++key) {
        const double gap = at(key) == -kNoGap ? kNoGap : highest - at(key);
        if (gap >= kLeastGap) {
          view.gap = std::min(view.gap, gap);
        } else {
          extent = {std::min(extent.first, key), std::max(extent.last, key)};
          if (i == 0 && key + 1 == view.keys) view.last_lowered = gap;
        }
      }
    }
  }
  return view;
}

void refuse_endless_look_ahead(const View& view) {
  if (view.rows[0].last + 1 < view.keys) return;
  if (view.last_lowered < 1) throw Blocked{std::string(kRelatesEveryFrame)};
  throw Blocked{format("has the scores of later frames lowered by only {}, so it {}", std::llround(view.last_lowered),
                       kRelatesEveryFrame)};
}

/// One side of the band for each phase, if every row keeps to it and two of each phase show it. `sign` points outwards.
std::optional<Ints> side_of(const View& view, int64_t period, int64_t Extent::* side, int64_t sign) {
  Ints offsets;
  for (int64_t phase = 0; phase < period; ++phase) {
    int64_t reach = INT32_MIN;
    for (int64_t i = phase; i < std::ssize(view.rows); i += period) {
      if (!view.rows[i].is_empty()) reach = std::max(reach, sign * (view.rows[i].*side - i));
    }
    int64_t showing = 0;
    for (int64_t i = phase; i < std::ssize(view.rows); i += period) {
      const int64_t key = i + sign * reach;
      if (key < 0 || key >= view.keys) continue;
      if (view.rows[i].*side != key) return std::nullopt;
      ++showing;
    }
    if (showing < 2) return std::nullopt;
    offsets.push_back(sign * reach);
  }
  return offsets;
}

std::optional<Band> repeating_band(const View& view, bool grows) {
  for (int64_t period = 1; 2 * period <= std::ssize(view.rows); ++period) {
    const auto last = side_of(view, period, &Extent::last, 1);
    const auto first = last && !grows ? side_of(view, period, &Extent::first, -1) : last;
    if (first) return Band{*first, *last, grows};
  }
  return std::nullopt;
}

/// For a mask that is known only as far as the view goes.
Band widest_band(const View& view) {
  Band band = repeating_band(view, true).value_or(Band{{0}, {0}});
  band.grows = false;
  band.most_keys = view.keys;
  band.first = band.last;
  for (int64_t i = 0; i < std::ssize(view.rows); ++i) {
    if (view.rows[i].is_empty()) continue;
    int64_t& first = band.first[band.phase(i)];
    int64_t& last = band.last[band.phase(i)];
    first = std::min(first, view.rows[i].first - i);
    last = std::max(last, view.rows[i].last - i);
  }
  return band;
}

bool lies_within(const Band& band, const View& view, int64_t first_row) {
  int64_t row = first_row;
  return std::ranges::all_of(view.rows, [&](const Extent& extent) {
    const int64_t query = row++;
    return extent.is_empty() || (band.holds(query, extent.first) && band.holds(query, extent.last));
  });
}

/// The highest count up to `most` that passes a test which all lower ones pass too.
int64_t highest_passing(int64_t most, const std::function<bool(int64_t)>& passes) {
  if (passes(most)) return most;
  int64_t low = 1;
  while (low + 1 < most) {
    const int64_t middle = (low + most) / 2;
    (passes(middle) ? low : most) = middle;
  }
  return low;
}

/// Whether the action gets through.
bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Blocked&) {
    return false;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::cancelled) throw;
    return false;
  }
}

/// The shortest length of the input that gives so many frames, however it lines up.
int64_t shortest_length(const Walk& walk, const Length& length, int64_t frames) {
  int64_t input_frames = walk.input_length_for(length, frames);
  while (input_frames > 1 && length(input_frames - 1) >= frames) --input_frames;
  return input_frames;
}

/// Rows from the middle of a long sequence. Each is the first after the keys of the one before, so that in a chunked
/// mask it starts a chunk.
struct FarRows {
  int64_t length = 0;
  std::vector<std::pair<int64_t, View>> views;

  FarRows(Walk& walk, const Scores& scores, int64_t at) : length(at) {
    for (int64_t row = scores.queries(at) / 2; views.size() < 3 && row < scores.queries(at);) {
      views.emplace_back(row, view_at(walk, scores, at, row));
      row = std::max(row, views.back().second.rows[0].last) + 1;
    }
  }

  /// The most that `measure` finds in a row.
  int64_t most(const std::function<int64_t(int64_t, const Extent&)>& measure) const {
    int64_t found = 0;
    for (const auto& [row, view] : views) {
      if (!view.rows[0].is_empty()) found = std::max(found, measure(row, view.rows[0]));
    }
    return found;
  }
};

Band band_at_fixed_length(Walk& walk, const Scores& scores) {
  const int64_t length = walk.trial_length(scores.keys.input());
  const View view = view_at(walk, scores, length);
  refuse_endless_look_ahead(view);
  const auto repeating = repeating_band(view, false);
  Band band = repeating ? *repeating : widest_band(view);
  band.length = length;
  band.gap = view.gap;
  return band;
}

Band band_at_any_length(Walk& walk, const Scores& scores) {
  const Length& keys = scores.keys;
  const auto length_for = [&](int64_t frames) { return shortest_length(walk, keys, frames); };
  // A table of positions ends the stream, and one that the mask is cut from ends the mask.
  const int64_t allowed = highest_passing(kFarFrames, [&](int64_t frames) {
    return std::ranges::all_of(walk.timeline().rules().at_most, [&](const LengthLimit& limit) {
      return limit.length.input() != keys.input() || limit.length(length_for(frames)) <= limit.frames;
    });
  });
  const auto has_mask = [&](int64_t frames) {
    return succeeds([&] { walk.fact_at(scores.value, keys.input(), length_for(frames)); });
  };
  const int64_t masked = highest_passing(allowed, has_mask);
  int64_t reached = masked;
  std::optional<FarRows> far;
  while (!succeeds([&] { far.emplace(walk, scores, length_for(reached)); })) {
    reached /= 2;
    if (reached < 2) throw Blocked{"has a mask that cannot be evaluated for"};
  }
  refuse_endless_look_ahead(view_at(walk, scores, far->length, 0));
  if (reached > kMostMaskFrames) refuse_endless_look_ahead(far->views[0].second);

  const int64_t width =
      far->most([](int64_t, const Extent& keys_seen) { return keys_seen.last - keys_seen.first + 1; });
  const int64_t ahead = far->most([](int64_t row, const Extent& keys_seen) { return keys_seen.last - row + 1; });
  std::optional<Band> band;
  const auto try_band = [&](int64_t frames, const std::function<std::optional<Band>(const View&)>& find) {
    const int64_t length = length_for(std::min(reached, std::max(frames, kLeastMaskFrames)));
    const View view = view_at(walk, scores, length);
    band = find(view);
    if (!band) return;
    band->length = length;
    band->gap = view.gap;
    const auto holds = [&](const auto& row) { return lies_within(*band, row.second, row.first); };
    if (!band->most_keys && !std::ranges::all_of(far->views, holds)) band.reset();
  };
  if (width <= kWidestBand) try_band(3 * width, [](const View& view) { return repeating_band(view, false); });
  if (!band && ahead <= kWidestBand && reached == allowed && masked == allowed &&
      (allowed == kFarFrames || has_mask(allowed + 1))) {
    try_band(3 * ahead, [](const View& view) { return repeating_band(view, true); });
  }
  if (!band && reached < kFarFrames) try_band(kMostMaskFrames, widest_band);
  if (!band) throw Blocked{"has a mask that does not repeat along time in"};
  if (!band->most_keys) band->far_length = far->length;
  if (!band->most_keys && masked < allowed) band->most_keys = masked;

  // A mask may not be defined for every length, as when it is made a chunk at a time.
  const int64_t frames = keys(band->length);
  for (const int64_t other : {frames - 1, frames / 2 + 1}) {
    std::optional<View> view;
    if (other < 2 || !succeeds([&] { view = view_at(walk, scores, length_for(other)); })) continue;
    if (!lies_within(*band, *view, 0)) throw Blocked{"has a mask that moves with the length of"};
    band->other_lengths.push_back(length_for(other));
  }
  return *band;
}

/// Where a value that repeats with the band has the element for a query and a key, in its first rows.
int64_t first_occurrence(const Matrices& whole, const Band& band, int64_t query, int64_t key) {
  if (whole.row_stride == 0 || whole.column_stride == 0) return whole.at(band.phase(query), band.phase(key));
  const int64_t phase = band.phase(query);
  const int64_t offset = std::clamp(key - query, band.first[phase], band.last[phase]);
  const int64_t row = phase + round_up(std::max<int64_t>(0, -offset - phase), band.period());
  return whole.at(std::min(row, whole.rows - 1), std::clamp<int64_t>(row + offset, 0, whole.columns - 1));
}

/// Whether a sample has, within the band, the elements of `whole` that `place` points to.
bool agrees(const Tensor& sample, int64_t first_row, const Tensor& whole, PairAxes axes, const Band& band,
            const std::function<int64_t(const Matrices&, int64_t, int64_t)>& place) {
  const Matrices own(sample.shape(), axes);
  const Matrices other(whole.shape(), axes);
  if (own.starts.size() != other.starts.size()) return false;
  const size_t size = size_of(whole.type());
  const bool is_matrix = axes.query && axes.key;
  for (int64_t row = 0; row < own.rows; ++row) {
    const int64_t query = first_row + row;
    const int64_t first = is_matrix ? std::max<int64_t>(0, query + band.first[band.phase(query)]) : 0;
    const int64_t end = is_matrix ? std::min(own.columns, query + band.last[band.phase(query)] + 1) : own.columns;
    for (int64_t key = first; key < end; ++key) {
      const int64_t there = place(other, query, key);
      for (size_t i = 0; i < own.starts.size(); ++i) {
        const std::byte* element = sample.data() + (own.starts[i] + own.at(row, key)) * size;
        if (std::memcmp(element, whole.data() + (other.starts[i] + there) * size, size) != 0) return false;
      }
    }
  }
  return true;
}

}  // namespace

Band& band_of(Walk& walk, const Scores& scores) {
  if (!walk.masks()) walk.masks() = std::make_shared<Masks>();
  auto& bands = walk.masks()->bands;
  if (const auto kept = bands.find(scores.value); kept != bands.end()) return kept->second;
  return bands[scores.value] =
             walk.has_fixed_length() ? band_at_fixed_length(walk, scores) : band_at_any_length(walk, scores);
}

bool repeats_with(Walk& walk, Band& band, const Scores& scores, ValueId value, PairAxes axes) {
  if (band.grows && axes.key) return false;
  if (const auto kept = band.repeating.find(value); kept != band.repeating.end()) return kept->second;
  const size_t input = scores.keys.input();
  const Tensor whole = Sampler(walk, input, band.length).known(value, axes);
  const auto repeats_at = [&](int64_t length, std::optional<int64_t> row) {
    return agrees(
        Sampler(walk, input, length, row).known(value, axes), row.value_or(0), whole, axes, band,
        [&](const Matrices& all, int64_t query, int64_t key) { return first_occurrence(all, band, query, key); });
  };
  bool repeats = repeats_at(band.length, {}) &&
                 std::ranges::all_of(band.other_lengths, [&](int64_t length) { return repeats_at(length, {}); });
  if (repeats && band.far_length) {
    const int64_t row = scores.queries(*band.far_length) - 1;
    if (!succeeds([&] { repeats = repeats_at(*band.far_length, row); })) repeats = false;
  }
  return band.repeating[value] = repeats;
}

bool is_same_at_any_length(Walk& walk, const Band& band, const Scores& scores, ValueId value, PairAxes axes) {
  const Tensor whole = Sampler(walk, scores.keys.input(), band.length).known(value, axes);
  return std::ranges::all_of(band.other_lengths, [&](int64_t length) {
    return agrees(Sampler(walk, scores.keys.input(), length).known(value, axes), 0, whole, axes, band,
                  [](const Matrices& all, int64_t query, int64_t key) { return all.at(query, key); });
  });
}

Tensor repeated_part(const Tensor& whole, PairAxes axes, const Band& band, Slots queries, Slots keys) {
  Ints sizes = whole.shape();
  if (axes.query) sizes[*axes.query] = queries.count;
  if (axes.key) sizes[*axes.key] = keys.count;
  Tensor part(whole.type(), sizes);
  const Matrices from(whole.shape(), axes);
  const Matrices to(sizes, axes);
  for (int64_t row = 0; row < to.rows; ++row) {
    for (int64_t column = 0; column < to.columns; ++column) {
      const int64_t there = first_occurrence(from, band, queries.first + row, keys.first + column);
      for (size_t i = 0; i < to.starts.size(); ++i) {
        ops::copy_elements(whole, from.starts[i] + there, part, to.starts[i] + to.at(row, column));
      }
    }
  }
  return part;
}

}  // namespace brink::stream
