#include <algorithm>
#include <cmath>

#include "formats/ir/read/node_reader.h"
#include "ops/layers/conv.h"
#include "ops/movement/pad.h"
#include "ops/reduction/dft.h"

// Fourier transforms. A complex tensor has a last axis of two, which IR's negative axes do not count.
namespace brink::formats::ir {
namespace {

using namespace ops;

/// One axis after another. Only the last that is listed can be one-sided, and it lies next to the real signal.
template <bool kInverse, bool kReal>
ValueId fourier_transform(NodeReader& n) {
  Builder& b = n.b;
  const Ints axes = known_integers(b, n[1], "axes");
  ValueId x = kReal && !kInverse ? unsqueeze(b, n[0], {-1}) : n[0];
  Ints order = first_integers(axes.size());
  if (!kInverse) std::reverse(order.begin(), order.end());
  for (const int64_t i : order) {
    ValueId length = n.has(2) ? as_scalar(b, list_element(b, n[2], i)) : ValueId{};
    if (length && single_number(b, length) == -1) length = {};
    x = b.emit(Dft{axes[i] < 0 ? checked_add(axes[i], -1) : axes[i], kInverse, kReal && i + 1 == std::ssize(axes)},
               {x, length});
  }
  return kReal && kInverse ? squeeze(b, x, {-1}) : x;
}

/// A window that is shorter than the frame lies in its middle.
ValueId window_of_frame(NodeReader& n) {
  Builder& b = n.b;
  const ValueId spare = sub(b, n.list(2), shape_of(b, n[1]));
  const ValueId before = div(b, spare, integers(b, {2}));
  return b.emit(Pad{}, {n[1], joined_lists(b, {before, sub(b, spare, before)})});
}

/// Swaps the bins and the frames of a spectrogram.
ValueId swap_bins_and_frames(Builder& b, ValueId x) {
  return transpose(b, x, b.rank(x) == 3 ? Ints{1, 0, 2} : Ints{0, 2, 1, 3});
}

ValueId short_time_transform(NodeReader& n) {
  Builder& b = n.b;
  const ValueId size = n.list(2), step = n.list(3);
  const ValueId count = add(b, div(b, sub(b, size_of_axis(b, n[0], -1), size), step), integers(b, {1}));
  const ValueId positions = add(b, mul(b, count_along(b, count, 0, 2), step), count_up(b, size));
  const ValueId frames = mul(b, gather(b, n[0], positions, -1), window_of_frame(n));
  const ValueId y = b.emit(Dft{.one_sided = true}, {unsqueeze(b, frames, {-1})});
  return n.data.flag("transpose_frames") ? swap_bins_and_frames(b, y) : y;
}

/// Adds up the overlapping frames as a transposed convolution, and divides by the windows' own overlap.
ValueId inverse_short_time_transform(NodeReader& n) {
  Builder& b = n.b;
  const int64_t size = known_integer(b, n[2], "frame size");
  const bool is_batch = b.rank(n[0]) == 4;
  const ValueId spectra = is_batch ? n[0] : unsqueeze(b, n[0], {0});
  ValueId frames = squeeze(b, b.emit(Dft{1, true, true}, {spectra, as_scalar(b, n.list(2))}), {-1});
  if (n.data.flag("normalized")) frames = scaled(b, frames, std::sqrt(static_cast<double>(size)));

  Window overlap = Window::of({size});
  overlap.strides = {known_integer(b, n[3], "frame step")};
  const ValueId window = window_of_frame(n);
  const ValueId zero = scalar_like(b, frames, 0), one = scalar_like(b, frames, 1);
  const ValueId diagonal = one_hot(b, count_up(b, n.list(2)), n.list(2), zero, window, -1);
  const ValueId sum = b.emit(ConvTranspose{overlap}, {frames, unsqueeze(b, diagonal, {1})});
  const ValueId ones = fill(b, one, joined_lists(b, {integers(b, {1, 1}), size_of_axis(b, frames, 2)}));
  const ValueId weight = b.emit(ConvTranspose{overlap}, {ones, unsqueeze(b, mul(b, window, window), {0, 1})});
  ValueId y = where(b, binary(b, Binary::Function::equal, weight, zero), zero, div(b, sum, weight));

  const int64_t margin = n.data.flag("center") ? size / 2 : 0;
  y = slice(b, y, 2, margin, margin == 0 || n.has(4) ? INT64_MAX : -margin);
  if (n.has(4))
    y = b.emit(Pad{}, {y, joined_lists(b, {integers(b, Ints(5, 0)), sub(b, n.list(4), size_of_axis(b, y, 2))})});
  return squeeze(b, y, is_batch ? Ints{1} : Ints{0, 1});
}

}  // namespace

Translations signal_translations() {
  return {
      {"DFT", fourier_transform<false, false>}, {"IDFT", fourier_transform<true, false>},
      {"IRDFT", fourier_transform<true, true>}, {"ISTFT", inverse_short_time_transform},
      {"RDFT", fourier_transform<false, true>}, {"STFT", short_time_transform},
  };
}

}  // namespace brink::formats::ir
