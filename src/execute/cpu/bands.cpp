#include "execute/cpu/bands.h"

#include <chrono>
#include <cstring>

#include "base/memory.h"

namespace brink::cpu {
namespace {

using kernels::Range;

int64_t height(const LineAction& action) { return action.output.shape[2]; }

int64_t line_bytes(const LineAction& action) {
  return action.output.shape[1] * action.output.shape[3] * static_cast<int64_t>(size_of(action.output.type));
}

Range in_granules(const LineAction& action, Range lines) {
  return {lines.begin / action.granule * action.granule, std::min(height(action), round_up(lines.end, action.granule))};
}

Range lines_read(const LineAction& action, Range lines) {
  const kernels::Window2d::Axis& window = action.window;
  const auto inside = [&](int64_t line) { return std::clamp<int64_t>(line, 0, window.input); };
  return {inside(window.origin(lines.begin)),
          inside(window.origin(lines.end - 1) + (window.kernel - 1) * window.dilation + 1)};
}

/// Calls visit(action, lines) from the last action back, with about as many lines as `lines` of the last one need.
template <class Visit>
void for_needs(std::span<const LineAction> actions, int64_t lines, const Visit& visit) {
  for (auto action = actions.rbegin(); action != actions.rend(); ++action) {
    lines = std::min(height(*action), round_up(lines, action->granule));
    visit(*action, lines);
    lines = (lines - 1) * action->window.stride + (action->window.kernel - 1) * action->window.dilation + 1;
  }
}

/// The most lines of the last action for which all the bands fit in part of the cache; but enough to fill a tile of a
/// matrix product several times.
int64_t band_lines(std::span<const LineAction> actions, int64_t cache_bytes) {
  const LineAction& last = actions.back();
  const auto bytes_for = [&](int64_t lines) {
    int64_t bytes = 0;
    for_needs(actions, lines, [&](const LineAction& action, int64_t needed) { bytes += needed * line_bytes(action); });
    return bytes;
  };
  int64_t lines = round_up(ceil_div(int64_t{96}, last.output.shape[3]), last.granule);
  while (lines < height(last) && bytes_for(lines + last.granule) <= cache_bytes * 3 / 8) lines += last.granule;
  return lines;
}

int64_t parts_of_image(std::span<const LineAction> actions, int64_t threads) {
  return actions.back().output.shape[0] % threads == 0 ? 1 : threads;
}

/// Whether the lines that two parts both compute are few, and the least band still has a chance in the cache.
bool is_worth_chaining(std::span<const LineAction> actions, int64_t threads, int64_t cache_bytes) {
  const int64_t parts = parts_of_image(actions, threads);
  int64_t bytes = 0;
  for_needs(actions, band_lines(actions, cache_bytes),
            [&](const LineAction& action, int64_t needed) { bytes += needed * line_bytes(action); });
  bool is_balanced = true;
  for_needs(actions, ceil_div(height(actions.back()), parts), [&](const LineAction& action, int64_t needed) {
    is_balanced = is_balanced && (parts == 1 || needed * parts * 8 <= height(action) * 9);
  });
  return is_balanced && (actions.size() == 2 || bytes <= cache_bytes * 5 / 8 ||
                         height(actions.back()) * line_bytes(actions[actions.size() - 2]) >= 4 * cache_bytes);
}

}  // namespace

bool can_share_bands(const LineAction& first, const LineAction& next, int64_t cache_bytes) {
  const View& between = first.output;
  return between.address.bytes == 0 && between.is_dense(channels_last(4)) && between.shape == next.input.shape &&
         between.coincides_with(next.input) &&
         between.shape[0] * height(first) * line_bytes(first) >= cache_bytes * 5 / 8 &&
         height(first) * line_bytes(first) >= cache_bytes / 8;
}

BandChain::BandChain(std::span<const LineAction> actions, int64_t threads, int64_t cache_bytes) : threads_(threads) {
  size_t count = 1;
  while (count < actions.size() && is_worth_chaining(actions.first(count + 1), threads, cache_bytes)) ++count;
  actions_.assign(actions.begin(), actions.begin() + static_cast<int64_t>(count));
  held_bytes_.resize(count);
  const LineAction& last = actions_.back();
  const int64_t parts = parts_of_image(actions_, threads);
  for (int64_t part = 0; part < parts; ++part) {
    const Range granules = Range{0, ceil_div(height(last), last.granule)}.part(part, parts);
    const Range lines = in_granules(last, {granules.begin * last.granule, granules.end * last.granule});
    for (const Pass& pass : parts_.emplace_back(schedule(lines, band_lines(actions_, cache_bytes)))) {
      const int64_t bytes = (pass.lines.end - pass.first_held) * line_bytes(actions_[pass.stage]);
      held_bytes_[pass.stage] = std::max(held_bytes_[pass.stage], round_up(bytes, kAlignment));
    }
  }
}

PooledVector<BandChain::Pass> BandChain::schedule(Range lines, int64_t band) const {
  PooledVector<Pass> passes;
  PooledVector<Range> held(size());
  for (int64_t first = lines.begin; first < lines.end; first += band) {
    const auto start = std::ssize(passes);
    Range needed{first, std::min(lines.end, first + band)};
    for (size_t stage = size(); stage-- > 0 && needed.size() > 0;) {
      needed = in_granules(actions_[stage], needed);
      if (needed.end <= held[stage].end) break;
      const Range fresh{std::max(needed.begin, held[stage].end), needed.end};
      passes.insert(passes.begin() + start, {stage, fresh, needed.begin, needed.begin - held[stage].begin});
      held[stage] = needed;
      needed = lines_read(actions_[stage], fresh);
    }
  }
  return passes;
}

void BandChain::run(const Frame& frame, size_t buffer_count, std::span<std::byte*> addresses,
                    std::span<double> seconds) const {
  using Clock = std::chrono::steady_clock;
  const int64_t parts = std::ssize(parts_);
  frame.pool.run(actions_.back().output.shape[0] * parts, [&](int64_t task, int thread) {
    const int64_t image = task / parts;
    std::byte** own = addresses.data() + thread * buffer_count;
    std::copy_n(frame.buffers, buffer_count, own);
    auto before = seconds.empty() ? Clock::time_point() : Clock::now();
    for (const Pass& pass : parts_[task % parts]) {
      const LineAction& action = actions_[pass.stage];
      if (pass.stage + 1 < size()) {
        // The actions see the address at which the whole picture would start.
        const int64_t line = line_bytes(action);
        std::byte* memory = frame.buffers[buffer(pass.stage)] + thread * held_bytes_[pass.stage];
        std::memmove(memory, memory + pass.shift * line, (pass.lines.begin - pass.first_held) * line);
        own[buffer(pass.stage)] = memory - (image * height(action) + pass.first_held) * line;
      }
      action.run({own, frame.pool}, image, pass.lines, thread);
      if (seconds.empty()) continue;
      const auto after = Clock::now();
      seconds[thread * size() + pass.stage] += std::chrono::duration<double>(after - before).count();
      before = after;
    }
  });
}

}  // namespace brink::cpu
