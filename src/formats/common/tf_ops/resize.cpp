// TensorFlow finds the source of each pixel in f32, and rounds a bicubic one to a 1,024th of a pixel. ops::Resize
// does not. Where that could choose another pixel or other weights, TensorFlow's arithmetic is spelled out.
#include "formats/common/tf_ops/resize.h"

#include <numeric>

#include "base/errors.h"
#include "ops/vision/resize.h"

namespace brink::formats::tf_ops {
namespace {

using namespace ops;
using B = Binary::Function;
using U = Unary::Function;

constexpr int64_t kCubicTableSteps = 1024;
/// The largest whole factor that is looked for between two open sizes.
constexpr int64_t kLargestOpenFactor = 64;

/// Source pixels to result pixels, in lowest terms.
struct PixelRatio {
  int64_t source;
  int64_t result;
};

class Resizing {
 public:
  explicit Resizing(Call& n)
      : b_(n.b),
        image_(n[0]),
        sizes_(as_list(n.b, n[1])),
        corners_(n.flag("align_corners")),
        centres_(n.flag("half_pixel_centers")) {
    if (corners_ && centres_) throw InvalidModel("it sets both align_corners and half_pixel_centers");
  }

  ValueId exact(Resize::Mode mode, ValueId x) const {
    Resize op{.mode = mode, .axes = {2, 3}};
    op.coordinates = corners_   ? Resize::Coordinates::align_corners
                     : centres_ ? Resize::Coordinates::half_pixel
                                : Resize::Coordinates::asymmetric;
    if (mode == Resize::Mode::nearest) {
      op.rounding = corners_ || centres_ ? Resize::Rounding::round_prefer_ceil : Resize::Rounding::floor;
    } else if (mode == Resize::Mode::cubic && centres_) {
      op.cubic_a = -0.5F;
      op.exclude_outside = true;
    }
    return to_channels_last(b_, b_.emit(op, {to_channels_first(b_, x, 4), {}, {}, sizes_}), 4);
  }

  /// A position can be misjudged only if it lies on the border of two pixels: by TensorFlow if the scale has been
  /// rounded down, and by ops::Resize, which divides by the inverse, if that has been rounded up.
  bool is_nearest_exact(int64_t axis) const {
    const auto ratio = ratio_of(axis);
    if (!ratio) return false;
    const bool meets_borders = centres_ ? ratio->source % 2 == 0 : !corners_ || ratio->result % 2 == 0;
    const double scale = static_cast<double>(ratio->source) / static_cast<double>(ratio->result);
    const double inverse = static_cast<double>(ratio->result) / static_cast<double>(ratio->source);
    return !meets_borders ||
           (static_cast<float>(scale) >= scale && (corners_ || static_cast<float>(inverse) <= inverse));
  }

  /// Shrinking is left out, because ONNX Runtime cannot do it to a channels-last image.
  bool is_cubic_exact(int64_t axis) const {
    const auto ratio = ratio_of(axis);
    return ratio && ratio->source <= ratio->result && kCubicTableSteps / 2 % ratio->result == 0;
  }

  ValueId nearest_along(ValueId x, int64_t axis) const {
    const ValueId at = source_positions(axis);
    const ValueId pixel = corners_ ? round_half_away(b_, at) : unary(b_, U::floor, at);
    return gather(b_, x, cast(b_, binary(b_, B::min, pixel, last_pixel(axis)), ElementType::i64), axis);
  }

  ValueId cubic_along(ValueId x, int64_t axis) const {
    const ValueId at = sub(b_, source_positions(axis), real(centres_ ? 0.5 : 0));
    const ValueId below = unary(b_, U::floor, at);
    const ValueId steps = unary(b_, U::round, scaled(b_, sub(b_, at, below), kCubicTableSteps));
    const ValueId fraction = scaled(b_, steps, 1.0 / kCubicTableSteps);
    ValueId sum;
    ValueId total;
    for (const int tap : {-1, 0, 1, 2}) {
      const ValueId wanted = add(b_, below, real(tap));
      const ValueId pixel = clamp(b_, wanted, real(0), last_pixel(axis));
      ValueId weight = cubic_weight(unary(b_, U::abs, sub(b_, fraction, real(tap))), tap == 0 || tap == 1);
      if (centres_) weight = where(b_, binary(b_, B::equal, pixel, wanted), weight, real(0));
      weight = lay_along(b_, weight, static_cast<size_t>(axis), 4);
      const ValueId term = mul(b_, gather(b_, x, cast(b_, pixel, ElementType::i64), axis), weight);
      sum = sum ? add(b_, sum, term) : term;
      total = total ? add(b_, total, weight) : weight;
    }
    return centres_ ? div(b_, sum, total) : sum;
  }

 private:
  ValueId real(double value) const { return scalar(b_, ElementType::f32, value); }
  ValueId source_size(int64_t axis) const { return cast(b_, size_of_axis(b_, image_, axis), ElementType::f32); }
  ValueId last_pixel(int64_t axis) const { return sub(b_, source_size(axis), real(1)); }

  std::optional<PixelRatio> ratio_of(int64_t axis) const {
    const auto sizes = b_.fact(sizes_).dims();
    const Shape& shape = b_.shape(image_);
    if (!sizes || sizes->size() != 2 || !shape.is_ranked() || shape.rank() != 4) return std::nullopt;
    const Dim& from = shape[axis];
    const Dim& to = (*sizes)[axis - 1];
    if (from.is_known() && to.is_known()) {
      if (from.value() < 1 || to.value() < 1) return PixelRatio{1, 1};
      const int64_t ends = corners_ && to.value() > 1 ? 1 : 0;
      const int64_t common = std::gcd(from.value() - ends, to.value() - ends);
      return PixelRatio{(from.value() - ends) / common, (to.value() - ends) / common};
    }
    for (int64_t factor = 1; factor <= (corners_ ? 1 : kLargestOpenFactor); ++factor) {
      if (to == from * factor) return PixelRatio{1, factor};
    }
    return std::nullopt;
  }

  /// With half-pixel centres, these count from the first pixel's edge.
  ValueId source_positions(int64_t axis) const {
    const ValueId count = list_element(b_, sizes_, axis - 1);
    ValueId from = source_size(axis);
    ValueId to = cast(b_, count, ElementType::f32);
    if (corners_) {
      from = last_pixel(axis);
      to = binary(b_, B::max, sub(b_, to, real(1)), real(1));
    }
    const ValueId pixels = add(b_, cast(b_, positions(b_, count), ElementType::f32), real(centres_ ? 0.5 : 0));
    return mul(b_, pixels, div(b_, from, to));
  }

  /// Keys' kernel, for distances up to 1 if `is_near`, and otherwise from 1 to 2.
  ValueId cubic_weight(ValueId distance, bool is_near) const {
    const double a = centres_ ? -0.5 : -0.75;
    const auto terms = is_near ? std::array<double, 4>{a + 2, -a - 3, 0, 1} : std::array{a, -5 * a, 8 * a, -4 * a};
    ValueId weight = real(terms[0]);
    for (size_t i = 1; i < terms.size(); ++i) weight = add(b_, mul(b_, weight, distance), real(terms[i]));
    return weight;
  }

  Builder& b_;
  ValueId image_;
  ValueId sizes_;
  bool corners_;
  bool centres_;
};

}  // namespace

ValueIds resize_bilinear(Call& n) {
  return {Resizing(n).exact(Resize::Mode::linear, cast(n.b, n[0], ElementType::f32))};
}

ValueIds resize_nearest(Call& n) {
  const Resizing resizing(n);
  if (resizing.is_nearest_exact(1) && resizing.is_nearest_exact(2))
    return {resizing.exact(Resize::Mode::nearest, n[0])};
  return {resizing.nearest_along(resizing.nearest_along(n[0], 2), 1)};
}

ValueIds resize_bicubic(Call& n) {
  const Resizing resizing(n);
  const ValueId x = cast(n.b, n[0], ElementType::f32);
  if (resizing.is_cubic_exact(1) && resizing.is_cubic_exact(2)) return {resizing.exact(Resize::Mode::cubic, x)};
  return {resizing.cubic_along(resizing.cubic_along(x, 1), 2)};
}

}  // namespace brink::formats::tf_ops
