// Pools whose output size is given. Bin i of an axis reaches from floor(i * size / bins) to ceil((i + 1) * size /
// bins), so neighbours overlap where the two do not divide.
#include "formats/ir/read/adaptive_pool.h"

#include <algorithm>

#include "base/errors.h"
#include "ops/indexing/gather.h"
#include "ops/layers/pool.h"
#include "ops/movement/expand.h"

namespace brink::formats::ir {
namespace {

using namespace ops;
using B = Binary::Function;

/// One slice for each bin, for known sizes.
ValueId pool_slices(Builder& b, Reduce::Function function, ValueId x, int64_t axis, int64_t bins) {
  const int64_t size = b.shape(x)[axis].value();
  ValueIds parts;
  for (int64_t bin = 0; bin < bins; ++bin) {
    const ValueId part =
        slice(b, x, axis, checked_multiply(bin, size) / bins, ceil_div(checked_multiply(bin + 1, size), bins));
    parts.push_back(reduce(b, function, part, {axis}, true));
  }
  return concat(b, parts, axis);
}

/// The bins of one axis, for any sizes.
struct Bins {
  Bins(Builder& b, ValueId size, ValueId count) {
    const ValueId one = integers(b, {1});
    const auto share_of = [&](ValueId amount) { return div(b, sub(b, add(b, amount, count), one), count); };
    const ValueId products = mul(b, count_along(b, count, 0, 2), size);
    const ValueId starts = div(b, products, count);
    const ValueId ends = share_of(add(b, products, size));
    const ValueId all = add(b, starts, count_up(b, add(b, share_of(size), one)));
    positions = binary(b, B::min, all, sub(b, ends, one));
    is_inside = binary(b, B::less, all, ends);
    lengths = sub(b, ends, starts);
  }

  /// [bins, longest]. A shorter bin repeats its last position.
  ValueId positions;
  ValueId is_inside;
  /// [bins, 1]
  ValueId lengths;
};

ValueId mean_of_bins(Builder& b, ValueId x, int64_t axis, const Bins& bins) {
  Ints later = first_integers(b.rank(x) - axis - 1);
  for (int64_t& other : later) other += 2;
  const ValueId terms =
      where(b, unsqueeze(b, bins.is_inside, later), gather(b, x, bins.positions, axis), scalar_like(b, x, 0));
  const ValueId sums = reduce(b, Reduce::Function::sum, terms, {axis + 1}, true);
  return squeeze(b, div(b, sums, unsqueeze(b, cast(b, bins.lengths, b.element(x)), later)), {axis + 1});
}

/// The last axis goes first, so that among equals the first in memory wins.
ValueIds largest_of_bins(NodeReader& n, const std::vector<Bins>& axes) {
  Builder& b = n.b;
  ValueId x = n[0];
  ValueId places;
  if (n.wants(1)) {
    const ValueId plane = slice(b, shape_of(b, x), 0, 2, INT64_MAX);
    const ValueId count = reduce(b, Reduce::Function::prod, plane, {0}, false);
    places = b.emit(Expand{}, {reshape(b, count_up(b, count), plane), shape_of(b, x)});
  }
  for (int64_t axis = std::ssize(axes) + 1; axis >= 2; --axis) {
    const ValueId positions = axes[axis - 2].positions;
    const ValueId rivals = gather(b, x, positions, axis);
    x = reduce(b, Reduce::Function::max, rivals, {axis + 1}, false);
    if (!places) continue;
    const ValueId winners = b.emit(ArgReduce{.axis = axis + 1}, {rivals});
    places = squeeze(b, b.emit(GatherElements{axis + 1}, {gather(b, places, positions, axis), winners}), {axis + 1});
  }
  return places ? ValueIds{x, cast(b, places, n.element("index_element_type", "i64"))} : ValueIds{x};
}

/// The values alone, where known sizes allow plainer operators. None otherwise.
ValueId pool_known_bins(Builder& b, ValueId x, const Ints& bins, bool is_max) {
  constexpr int64_t kMostSlices = 64;
  const auto function = is_max ? Reduce::Function::max : Reduce::Function::mean;
  Ints axes = first_integers(bins.size());
  for (int64_t& axis : axes) axis += 2;
  if (product(bins) == 1) return reduce(b, function, x, axes, true);

  Ints kernel;
  for (size_t i = 0; i < bins.size(); ++i) {
    const auto size = b.shape(x)[axes[i]].known();
    if (!size) return {};
    if (*size % bins[i] == 0) kernel.push_back(*size / bins[i]);
  }
  if (kernel.size() == bins.size()) {
    Window window = Window::of(kernel);
    window.strides = kernel;
    return b.emit(is_max ? Op(MaxPool{window}) : Op(AveragePool{window}), {x});
  }
  if (std::ranges::max(bins) > kMostSlices) return {};
  for (size_t i = 0; i < bins.size(); ++i) x = pool_slices(b, function, x, axes[i], bins[i]);
  return x;
}

}  // namespace

ValueIds adaptive_pool(NodeReader& n) {
  Builder& b = n.b;
  const bool is_max = n.layer.is("AdaptiveMaxPool");
  const ValueId counts = n.list(1);
  const int64_t rank = known_length(b, counts, "output size");
  if (b.shape(n[0]).is_ranked() && std::cmp_not_equal(b.rank(n[0]), rank + 2)) {
    throw InvalidModel("it has {} output sizes for an input of shape {}", rank, b.shape(n[0]));
  }
  if (const Tensor* known = b.constant_value(counts)) {
    const Ints bins = to_integers(*known);
    if (std::ranges::any_of(bins, [](int64_t count) { return count < 1; }))
      throw InvalidModel("its output size is {}", bins);
    if (const ValueId y = n.wants(1) ? ValueId{} : pool_known_bins(b, n[0], bins, is_max)) return {y};
  }
  std::vector<Bins> axes;
  for (int64_t i = 0; i < rank; ++i) axes.emplace_back(b, size_of_axis(b, n[0], 2 + i), list_element(b, counts, i));
  if (is_max) return largest_of_bins(n, axes);
  ValueId x = n[0];
  for (int64_t i = 0; i < rank; ++i) x = mean_of_bins(b, x, 2 + i, axes[i]);
  return {x};
}

}  // namespace brink::formats::ir
