#include "execute/binding/loops.h"

#include <cstdlib>

#include "kernels/copy.h"

namespace brink {
namespace {

/// The target's innermost axis stays so. The source's goes next to it, so that a transposition is one plane.
Loops copy_loops(const View& from, const View& to) {
  const Order plain = row_major(to.rank());
  if (from.is_dense(plain) && to.is_dense(plain)) return {{to.size(), {1, 1}}};
  Loops loops = merged(loops_over({&from, &to}, to.order()));
  if (loops.size() < 3 || std::abs(loops.back().steps[0]) <= 1) return loops;
  const auto contiguous =
      std::find_if(loops.begin(), loops.end() - 1, [](const Loop& loop) { return loop.steps[0] == 1; });
  if (contiguous != loops.end() - 1) std::rotate(contiguous, contiguous + 1, loops.end() - 1);
  return loops;
}

}  // namespace

Loops loops_over(std::initializer_list<const View*> views, const Order& order) {
  Loops loops;
  for (const int64_t axis : order) {
    Loop& loop = loops.emplace_back(Loop{(*views.begin())->shape[axis]});
    for (size_t i = 0; i < views.size(); ++i) loop.steps.at(i) = views.begin()[i]->strides[axis];
  }
  return loops;
}

Loops merged(const Loops& loops) {
  Loops result;
  for (const Loop& loop : loops) {
    if (loop.size == 1) continue;
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * loop.size; };
    if (!result.empty() &&
        std::equal(result.back().steps.begin(), result.back().steps.end(), loop.steps.begin(), continues)) {
      result.back() = {result.back().size * loop.size, loop.steps};
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

Loop take_innermost(Loops& loops) {
  if (loops.empty()) return {};
  const Loop loop = loops.back();
  loops.pop_back();
  return loop;
}

int64_t iterations(const Loops& loops) {
  int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.size;
  return count;
}

StridedCopy::StridedCopy(const View& from, const View& to)
    : planes_(copy_loops(from, to)), element_bytes_(static_cast<int64_t>(size_of(from.type))) {}

void StridedCopy::run(const std::byte* from, std::byte* to, int64_t part, int64_t parts) const {
  planes_.for_part(part, parts, [&](const Offsets& at, int64_t rows, int64_t length) {
    kernels::copy_plane(from + at[0] * element_bytes_, to + at[1] * element_bytes_, element_bytes_,
                        {rows, planes_.rows.steps[0], planes_.rows.steps[1]},
                        {length, planes_.inner.steps[0], planes_.inner.steps[1]});
  });
}

}  // namespace brink
