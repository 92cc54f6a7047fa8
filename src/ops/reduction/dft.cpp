#include "ops/reduction/dft.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

using Complex = std::complex<double>;

/// A mixed-radix transform of one length. It is fast where the length has only small prime factors.
class Fft {
 public:
  Fft(int64_t length, bool inverse) : length_(length), column_(length) {
    const double step = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t k = 0; k < length; ++k) roots_.push_back(std::polar(1.0, step * static_cast<double>(k)));
  }

  /// Transforms every `stride`-th element of `in`.
  void run(const Complex* in, Complex* out, int64_t stride = 1) {
    const int64_t count = length_ / stride;
    if (count == 1) {
      *out = *in;
      return;
    }
    int64_t radix = 2;
    while (count % radix != 0) ++radix;
    const int64_t part = count / radix;
    for (int64_t r = 0; r < radix; ++r) run(in + r * stride, out + r * part, stride * radix);
    for (int64_t k = 0; k < part; ++k) {
      for (int64_t r = 0; r < radix; ++r) column_[r] = out[r * part + k];
      for (int64_t bin = k; bin < count; bin += part) {
        Complex sum = column_[0];
        for (int64_t r = 1, root = 0; r < radix; ++r) {
          root += bin * stride;
          if (root >= length_) root -= length_;
          sum += column_[r] * roots_[root];
        }
        out[bin] = sum;
      }
    }
  }

 private:
  int64_t length_;
  std::vector<Complex> roots_;
  std::vector<Complex> column_;
};

Dim signal_length(const Dft& op, const Inputs& in) {
  if (in.has(1)) return given_size(in, 1);
  const Dim& size = in.shape(0)[op.axis.in(in.rank(0))];
  return op.inverse && op.one_sided ? (size - 1) * 2 : size;
}

}  // namespace

ElementTypes Dft::element_types(const Inputs& in) const {
  require_integer(in, 1);
  return {float_type(in)};
}

Shapes Dft::shapes(const Inputs& in) const {
  require_rank_from(in, 0, 2);
  const Shape& x = in.shape(0);
  const size_t last = x.rank() - 1;
  if (axis.in(x.rank()) == last || (provably_different(x[last], 1) && provably_different(x[last], 2))) {
    throw InvalidModel("it transforms axis {} of {}, whose last axis must hold the 1 or 2 parts of each number",
                       axis.as_written(), x);
  }
  const Dim length = signal_length(*this, in);
  if (length.known().value_or(1) < 1) throw InvalidModel("a signal of shape {} is too short", x);
  const Shape result = with_size(x, axis.in(x.rank()), one_sided && !inverse ? floor_div(length, 2) + 1 : length);
  return {with_size(result, last, one_sided && inverse ? 1 : 2)};
}

std::optional<size_t> Dft::carried_axis(const Inputs& in, size_t input, size_t other) const {
  return axis_if(input == 0 && other != axis.in(in.rank(0)) && other + 1 != in.rank(0), other);
}

Dim Dft::flops(const Inputs& in, const Shapes& out) const {
  const Dim length = signal_length(*this, in);
  if (!length.is_known()) return Dim::unknown();
  const size_t along = axis.in(in.rank(0));
  const Dim signals = size_between(out[0], 0, along) * size_between(out[0], along + 1, in.rank(0) - 1);
  return signals * length * 5 * static_cast<int64_t>(std::bit_width(static_cast<std::uint64_t>(length.value() - 1)));
}

std::string Dft::attributes() const {
  return AttributeText().axis(axis, -2).flag("inverse", inverse).flag("one_sided", one_sided).text();
}

void Dft::evaluate(const Inputs& in, Outputs& out) const {
  const int64_t length = signal_length(*this, in).value();
  const auto numbers_of = [&](const Ints& shape) {
    return Lines({shape.begin(), shape.end() - 1}, axis.in(shape.size()));
  };
  const Lines source = numbers_of(in[0].shape());
  const Lines target = numbers_of(out.shape(0));
  const int64_t source_parts = in[0].shape().back();
  const int64_t target_parts = out.shape(0).back();
  const bool mirrors = inverse && one_sided;
  const double scale = inverse ? 1.0 / static_cast<double>(length) : 1.0;

  const std::vector<double> x = to_reals(in[0]);
  std::vector<double> y(out[0].size());
  Fft fft(length, inverse);
  std::vector<Complex> signal(length);
  std::vector<Complex> spectrum(length);
  for (int64_t line = 0; line < source.count(); ++line) {
    for (int64_t i = 0; i < std::min(source.length, mirrors ? length / 2 + 1 : length); ++i) {
      const int64_t at = source.at(line, i) * source_parts;
      signal[i] = {x[at], source_parts == 2 ? x[at + 1] : 0};
      if (mirrors && i > 0) signal[length - i] = std::conj(signal[i]);
    }
    fft.run(signal.data(), spectrum.data());
    for (int64_t i = 0; i < target.length; ++i) {
      const int64_t at = target.at(line, i) * target_parts;
      y[at] = spectrum[i].real() * scale;
      if (target_parts == 2) y[at + 1] = spectrum[i].imag() * scale;
    }
  }
  store(out[0], 0, y.data(), std::ssize(y));
}

}  // namespace brink::ops
