// ScatterND and ScatterElements that replace. The result starts as a copy of the data, unless it is a state that is
// written where it lies; then the journal gets what is overwritten.
#include <cstring>

#include "base/numbers.h"
#include "execute/cpu/bind.h"
#include "execute/journal.h"
#include "ops/indexing/scatter.h"

namespace brink::cpu {
namespace {

/// The updates as runs of neighbouring elements, each with the indices that say where it goes.
struct ScatteredRuns {
  /// Over the runs: where the first index of each lies, and where it goes but for the indexed axes.
  Loops loops;
  int64_t length = 1;
  /// For each index of a run: the size and the stride of the result's axis that it counts along.
  Ints sizes;
  Ints strides;
};

ScatteredRuns runs_of_slices(const View& indices, const View& y) {
  const int64_t depth = indices.shape.back();
  return {{Loop{product(std::span(indices.shape).first(indices.rank() - 1)), {depth}}},
          product(std::span(y.shape).subspan(depth)),
          Ints(y.shape.begin(), y.shape.begin() + depth),
          Ints(y.strides.begin(), y.strides.begin() + depth)};
}

/// Whole inner axes along which the index is only repeated, as TensorScatter's is, make one run.
ScatteredRuns runs_of_elements(const View& indices, const View& y, size_t axis) {
  ScatteredRuns runs{.sizes = {y.shape[axis]}, .strides = {y.strides[axis]}};
  size_t outer = y.rank();
  for (; outer > axis + 1; --outer) {
    const int64_t size = y.shape[outer - 1];
    if (indices.shape[outer - 1] != size || (size > 1 && indices.strides[outer - 1] != 0)) break;
    runs.length *= size;
  }
  for (size_t a = 0; a < outer; ++a)
    runs.loops.push_back({indices.shape[a], {indices.strides[a], a == axis ? 0 : y.strides[a]}});
  return runs;
}

}  // namespace

bool bind_scatter(CpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  if (!ops::replaces_elements(node.op)) return false;
  const auto* elements = node.op.as<ops::ScatterElements>();
  const View indices = elements != nullptr ? binder.view(node.inputs[1]) : binder.dense_view(node.inputs[1]);
  const View updates = binder.dense_view(node.inputs[2]);
  const View x = binder.view(node.inputs[0]);
  const View y = binder.dense_output(node.outputs[0]);
  binder.copy(x, y);
  const ScatteredRuns runs =
      elements != nullptr ? runs_of_elements(indices, y, elements->axis.in(y.rank())) : runs_of_slices(indices, y);
  const bool is_in_place = x.coincides_with(y);
  binder.emit("scatter", {indices.address, updates.address, y.address},
              [runs, is_in_place, &node, at = indices.address, index_type = indices.type, from = updates.address,
               to = y.address, bytes = static_cast<int64_t>(size_of(y.type))](const Frame& frame) {
                const int64_t count = iterations(runs.loops);
                const auto index_bytes = static_cast<int64_t>(size_of(index_type));
                const auto run_bytes = static_cast<size_t>(runs.length * bytes);
                for (int64_t run = 0; run < count; ++run) {
                  Offsets offsets = offsets_at(runs.loops, run);
                  for (size_t i = 0; i < runs.sizes.size(); ++i) {
                    int64_t index = 0;
                    convert_elements(index_type, frame.at<std::byte>(at) + offsets[0]++ * index_bytes, ElementType::i64,
                                     &index, 1);
                    offsets[1] += index_within(node, index, runs.sizes[i]) * runs.strides[i];
                  }
                  std::byte* place = frame.at<std::byte>(to) + offsets[1] * bytes;
                  if (is_in_place) frame.journal->note({place, run_bytes});
                  std::memcpy(place, frame.at<std::byte>(from) + run * run_bytes, run_bytes);
                }
              });
  // The definition reads and writes all of the data.
  if (is_in_place) binder.work().bytes -= static_cast<double>((2 * y.size() - updates.size()) * size_of(y.type));
  return true;
}

}  // namespace brink::cpu
