#include <cmath>
#include <numbers>

#include "base/numbers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/read/translations.h"
#include "ops/indexing/range.h"
#include "ops/layers/conv.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/dft.h"
#include "ops/reduction/mel_weight_matrix.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;

constexpr double kTurn = 2 * std::numbers::pi;

/// The sum of terms[k] * cos(k * 2 pi * i / period).
ValueIds cosine_window(NodeReader& n, std::initializer_list<double> terms) {
  const ElementType type = element_type(n.integer("output_datatype", 1));
  const ValueId size = cast(n, as_scalar(n, n.input(0)), f64);
  const ValueId period = n.flag("periodic", true) ? size : sub(n, size, scalar(n, f64, 1));
  const ValueId angles = div(n, scaled(n, cast(n, count_up(n, n.input(0)), f64), kTurn), period);
  ValueId sum = scalar(n, f64, *terms.begin());
  for (size_t k = 1; k < terms.size(); ++k) {
    const ValueId wave = unary(n, Unary::Function::cos, scaled(n, angles, static_cast<double>(k)));
    sum = add(n, sum, scaled(n, wave, terms.begin()[k]));
  }
  return {cast(n, sum, type)};
}

ValueIds hamming_window(NodeReader& n) {
  if (n.opset() < 29) return cosine_window(n, {25.0 / 46, -21.0 / 46});
  return cosine_window(n, {n.real("alpha", 0.54F), -n.real("beta", 0.46F)});
}

ValueIds dft(NodeReader& n) {
  int64_t axis = n.opset() < 20 ? n.integer("axis", 1) : -2;
  if (n.optional_input(2)) axis = known_integer(n, n.input(2), "axis");
  return n.emit_all(Dft{axis, n.flag("inverse"), n.flag("onesided")}, {n.input(0), n.optional_input(1)});
}

/// The transform of a real signal as a strided convolution, which has fast kernels and can be streamed.
ValueId stft_as_conv(NodeReader& n, ValueId signal, int64_t step, const std::vector<double>& window, bool one_sided) {
  const int64_t length = std::ssize(window);
  const int64_t bins = one_sided ? length / 2 + 1 : length;
  Tensor basis(f32, {2 * bins, 1, length});
  const std::span<float> weights = basis.values<float>();
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int64_t t = 0; t < length; ++t) {
      const double angle = -kTurn * static_cast<double>(bin * t % length) / static_cast<double>(length);
      weights[2 * bin * length + t] = static_cast<float>(window[t] * std::cos(angle));
      weights[(2 * bin + 1) * length + t] = static_cast<float>(window[t] * std::sin(angle));
    }
  }
  Window frames = Window::of({length});
  frames.strides = {step};
  const ValueId spectra = n.emit(Conv{frames}, {transpose(n, signal, {0, 2, 1}), n.constant(basis)});
  return n.emit(Reshape{.zero_copies = true}, {transpose(n, spectra, {0, 2, 1}), integers(n, {0, 0, bins, 2})});
}

ValueIds stft(NodeReader& n) {
  // The convolution's weights grow with the square of this: 16 MiB for one side.
  constexpr int64_t kLongestConvolvedFrame = 2048;
  // PyTorch leaves out the axis of real and imaginary parts.
  const ValueId signal = n.rank(n.input(0)) == 2 ? unsqueeze(n, n.input(0), {2}) : n.input(0);
  const ValueId step = cast(n, as_scalar(n, n.input(1)), i64);
  const ValueId window = n.optional_input(2);
  const ValueId length = n.optional_input(3) ? cast(n, as_scalar(n, n.input(3)), i64)
                                             : extent(n, window ? window : signal, window ? 0 : 1);
  const bool one_sided = n.flag("onesided", true);

  const auto known = [&](ValueId value) {
    return n.constant_value(value) != nullptr ? to_integers(*n.constant_value(value))[0] : 0;
  };
  if (n.element(signal) == f32 && n.shape(signal)[2] == 1 && known(step) > 0 && known(length) > 0 &&
      known(length) <= kLongestConvolvedFrame && (!window || n.shape(window) == Shape{known(length)})) {
    const Tensor taper = window ? value_ahead_of_time(n.graph(), window) : filled(f32, {known(length)}, 1);
    if (taper) return {stft_as_conv(n, signal, known(step), to_reals(taper), one_sided)};
  }
  const ValueId limit = add(n, sub(n, extent(n, signal, 1), length), scalar(n, i64, 1));
  const ValueId starts = unsqueeze(n, n.emit(Range{}, {scalar(n, i64, 0), limit, step}), {1});
  const ValueId frames = gather(n, signal, add(n, starts, count_up(n, length)), 1);
  return n.emit_all(Dft{2, false, one_sided}, {window ? mul(n, frames, unsqueeze(n, window, {1})) : frames});
}

}  // namespace

void add_signal(Translations& table) {
  table["BlackmanWindow"] = [](NodeReader& n) { return cosine_window(n, {0.42, -0.5, 0.08}); };
  table["DFT"] = dft;
  table["HammingWindow"] = hamming_window;
  table["HannWindow"] = [](NodeReader& n) { return cosine_window(n, {0.5, -0.5}); };
  table["MelWeightMatrix"] = [](NodeReader& n) -> ValueIds {
    return {cast(n, n.emit(MelWeightMatrix{}, n.inputs()), element_type(n.integer("output_datatype", 1)))};
  };
  table["STFT"] = stft;
}

}  // namespace brink::formats::onnx
