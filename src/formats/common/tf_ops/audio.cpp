#include "formats/common/tf_ops/audio.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/size_lists.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"

namespace brink::formats::tf_ops {
namespace {

using namespace ops;
using std::numbers::pi;
using U = Unary::Function;

constexpr int64_t kLongestWindow = 4096;
constexpr int64_t kMostBands = 1024;
constexpr double kQuietestBand = 1e-12;

template <class Entry>
ValueId matrix(Builder& b, int64_t rows, int64_t columns, const Entry& entry) {
  std::vector<double> values;
  values.reserve(static_cast<size_t>(rows * columns));
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      values.push_back(entry(static_cast<double>(row), static_cast<double>(column)));
    }
  }
  return b.constant(from_reals(ElementType::f32, {rows, columns}, values));
}

double mel(double hz) { return 1127 * std::log1p(hz / 700); }

/// [bins, bands]: triangles that are evenly spaced in mels.
ValueId mel_filters(Builder& b, int64_t bins, double sample_rate, const MfccOptions& options) {
  const double hz_per_bin = sample_rate / 2 / static_cast<double>(bins - 1);
  const double first_bin = std::floor(1.5 + options.lowest_hz / hz_per_bin);
  const double last_bin = std::floor(options.highest_hz / hz_per_bin);
  if (last_bin >= static_cast<double>(bins)) {
    throw InvalidModel("its filters reach {} Hz, which a sample rate of {} lacks", options.highest_hz, sample_rate);
  }
  const double spacing = (mel(options.highest_hz) - mel(options.lowest_hz)) / static_cast<double>(options.bands + 1);
  return matrix(b, bins, options.bands, [&](double bin, double band) {
    if (bin < first_bin || bin > last_bin) return 0.0;
    return std::max(0.0, 1 - std::abs((mel(bin * hz_per_bin) - mel(options.lowest_hz)) / spacing - (band + 1)));
  });
}

}  // namespace

// As convolutions, so that the model can be streamed.
ValueId audio_spectrogram(Builder& b, ValueId sound, int64_t window, int64_t stride, bool squared) {
  if (window < 2 || stride < 1) throw InvalidModel("its window is {} and its stride {}", window, stride);
  if (window > kLongestWindow) throw Unsupported("its window of {} is past the limit of {}", window, kLongestWindow);
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(window)));
  const int64_t bins = length / 2 + 1;
  Window frames = Window::of({window});
  frames.strides = {stride};
  const ValueId x = unsqueeze(b, transpose(b, sound, {1, 0}), {1});
  const auto power_at_phase = [&](double phase) {
    const ValueId waves = matrix(b, bins, window, [&](double bin, double time) {
      const double hann = 0.5 - 0.5 * std::cos(2 * pi * time / static_cast<double>(window));
      return hann * std::cos(2 * pi * bin * time / static_cast<double>(length) + phase);
    });
    const ValueId part = b.emit(Conv{frames}, {x, unsqueeze(b, waves, {1})});
    return mul(b, part, part);
  };
  const ValueId real_power = power_at_phase(0);
  const ValueId power = add(b, real_power, power_at_phase(pi / 2));
  return transpose(b, squared ? power : unary(b, U::sqrt, power), {0, 2, 1});
}

ValueId mel_cepstrum(Builder& b, ValueId spectrogram, ValueId sample_rate, const MfccOptions& options) {
  const double rate = known_real(b, sample_rate, "sample rate");
  if (b.rank(spectrogram) != 3) throw InvalidModel("its spectrogram is {}", b.shape(spectrogram));
  const int64_t bins = b.shape(spectrogram)[2].value();
  if (bins > kLongestWindow || options.bands > kMostBands) {
    throw Unsupported("{} bins in {} bands are past the limits of {} and {}", bins, options.bands, kLongestWindow,
                      kMostBands);
  }
  if (bins < 2 || options.coefficients < 1 || options.coefficients > options.bands) {
    throw InvalidModel("{} bins in {} bands cannot give {} coefficients", bins, options.bands, options.coefficients);
  }
  if (!(rate > 0 && options.lowest_hz >= 0 && options.highest_hz > options.lowest_hz)) {
    throw InvalidModel("its filters span {} to {} Hz at a sample rate of {}", options.lowest_hz, options.highest_hz,
                       rate);
  }
  const ValueId energies = b.emit(MatMul{}, {unary(b, U::sqrt, spectrogram), mel_filters(b, bins, rate, options)});
  const ValueId audible = binary(b, Binary::Function::max, energies, scalar_like(b, energies, kQuietestBand));
  const auto bands = static_cast<double>(options.bands);
  const ValueId cosines = matrix(b, options.bands, options.coefficients, [&](double band, double order) {
    return std::sqrt(2 / bands) * std::cos(pi * order * (band + 0.5) / bands);
  });
  return b.emit(MatMul{}, {unary(b, U::log, audible), cosines});
}

}  // namespace brink::formats::tf_ops
