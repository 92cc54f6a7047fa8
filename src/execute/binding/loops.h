#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

#include "execute/binding/view.h"
#include "kernels/rows.h"

namespace brink {

/// One number for each operand of a loop, in elements.
using Offsets = std::array<int64_t, 4>;

struct Loop {
  int64_t size = 1;
  Offsets steps = {};
};
/// From the outermost to the innermost.
using Loops = SmallVector<Loop, 4>;

/// One loop for each axis of views that have one shape.
Loops loops_over(std::initializer_list<const View*> views, const Order& order);
/// Drops loops of one iteration, and joins neighbours that every operand walks as one.
Loops merged(const Loops& loops);
/// Takes the innermost loop off; a loop of one iteration if there is none.
Loop take_innermost(Loops& loops);
int64_t iterations(const Loops& loops);

/// Where iteration `index` of the nested loops starts.
inline Offsets offsets_at(const Loops& loops, int64_t index) {
  Offsets offsets{};
  for (auto loop = loops.rbegin(); index > 0; ++loop) {
    const int64_t iteration = index % loop->size;
    index /= loop->size;
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += iteration * loop->steps[i];
  }
  return offsets;
}

/// Loops whose two innermost are left to a kernel.
struct Planes {
  Loop inner;
  Loop rows;
  Loops outer;

  explicit Planes(Loops loops)
      : inner(take_innermost(loops)), rows(take_innermost(loops)), outer(std::move(loops)), count_(iterations(outer)) {}

  /// Calls visit(offsets, rows, length) for the pieces that make up one of `parts` shares of the work.
  template <class Visit>
  void for_part(int64_t part, int64_t parts, const Visit& visit) const {
    if (parts == 1 && count_ == 1) return visit(Offsets{}, rows.size, inner.size);
    const bool split_rows = count_ * rows.size >= parts;
    const kernels::Range columns =
        split_rows ? kernels::Range{0, inner.size} : kernels::Range{0, inner.size}.part(part, parts);
    kernels::Range share =
        split_rows ? kernels::Range{0, count_ * rows.size}.part(part, parts) : kernels::Range{0, count_ * rows.size};
    while (share.size() > 0 && columns.size() > 0) {
      const int64_t row = share.begin % rows.size;
      const int64_t length = std::min(share.size(), rows.size - row);
      Offsets offsets = offsets_at(outer, share.begin / rows.size);
      for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += row * rows.steps[i] + columns.begin * inner.steps[i];
      visit(offsets, length, columns.size());
      share.begin += length;
    }
  }

 private:
  int64_t count_;
};

/// A copy between views of one shape, worked out ahead of time.
class StridedCopy {
 public:
  StridedCopy(const View& from, const View& to);
  /// `from` and `to` are the addresses of the views' first elements.
  void run(const std::byte* from, std::byte* to, int64_t part = 0, int64_t parts = 1) const;

 private:
  Planes planes_;
  int64_t element_bytes_;
};

}  // namespace brink
