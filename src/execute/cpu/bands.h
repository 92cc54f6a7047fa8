#pragma once

#include "execute/cpu/frame.h"
#include "kernels/rows.h"

// A picture that is larger than the cache is never stored whole if one action writes it and only the next one reads it.
// The two take turns on a band of lines at a time, and so do longer chains.
namespace brink::cpu {

using kernels::Range;

/// The form of an action that computes some lines of its output, on the calling thread.
struct LineAction {
  /// Both are [N, C, H, W].
  View input;
  View output;
  /// The input lines that an output line reads.
  kernels::Window2d::Axis window;
  /// A range starts at a multiple of this, and ends at one or at the last line.
  int64_t granule = 1;
  PooledFunction<void(const Frame&, int64_t image, kernels::Range lines, int thread)> run;
};

/// Whether `next` reads all that `first` writes, and that is large enough for bands to pay.
bool can_share_bands(const LineAction& first, const LineAction& next, int64_t cache_bytes);

/// Actions that run in bands. Each but the last writes to a buffer that holds only a few lines for each thread.
class BandChain {
 public:
  /// Takes as many of the first actions as pays, which may be only one.
  BandChain(std::span<const LineAction> actions, int64_t threads, int64_t cache_bytes);

  size_t size() const { return actions_.size(); }
  std::int32_t buffer(size_t stage) const { return actions_[stage].output.address.buffer; }
  /// What that buffer needs for all the threads.
  int64_t buffer_bytes(size_t stage) const { return held_bytes_[stage] * threads_; }

  /// `addresses` has room for a copy of the frame's `buffer_count` addresses for each thread. Unless `seconds` is
  /// empty, each thread adds the time of each action to its own size() entries.
  void run(const Frame& frame, size_t buffer_count, std::span<std::byte*> addresses, std::span<double> seconds) const;

 private:
  struct Pass {
    size_t stage;
    kernels::Range lines;
    /// The line at the start of the stage's buffer from now on.
    int64_t first_held;
    /// The lines from `first_held` up to the new ones are there already, this many lines further on.
    int64_t shift;
  };

  PooledVector<Pass> schedule(kernels::Range lines, int64_t band) const;

  PooledVector<LineAction> actions_;
  int64_t threads_;
  /// For each part of an image. Parts are independent: each computes the lines around its edges again.
  PooledVector<PooledVector<Pass>> parts_;
  PooledVector<int64_t> held_bytes_;
};

}  // namespace brink::cpu
