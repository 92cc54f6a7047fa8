// tf.image.resize with antialiasing, or with a method that no other format has. Each result pixel is a weighted sum of
// a run of source pixels, along one axis at a time. The positions and weights follow from the sizes, in f32 as in
// TensorFlow, and are folded where those are known.
#include <limits>
#include <numbers>

#include "base/errors.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/movement/transpose.h"

namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;

class AxisFilter {
  using B = Binary::Function;
  using U = Unary::Function;

 public:
  /// `sizes` are the result's height and width, and `axis` is 1 or 2.
  AxisFilter(Builder& b, ValueId image, ValueId sizes, int64_t axis)
      : b_(b),
        image_(image),
        axis_(axis),
        source_size_(cast(b, extent(b, image, axis), ElementType::f32)),
        result_size_(as_scalar(b, list_element(b, sizes, axis - 1))),
        pixels_(unsqueeze(b, cast(b, count_up(b, result_size_), ElementType::f32), {1})) {}

  ValueId scale_and_translate(ValueId scale, ValueId shift, const std::string& kernel, bool antialias) const {
    const ValueId step = div(b_, real(1), scale);
    const ValueId stretch = antialias ? binary(b_, B::max, step, real(1)) : real(1);
    const ValueId reach = scaled(b_, stretch, radius_of(kernel));
    const ValueId centres = sub(b_, mul(b_, add(b_, pixels_, real(0.5)), step), mul(b_, step, shift));
    const auto end = [&](U rounding, ValueId edge) { return inside(unary(b_, rounding, sub(b_, edge, real(0.5)))); };
    const ValueId most = add(b_, scaled(b_, unary(b_, U::ceil, reach), 2), real(1));
    const ValueId sources = run_from(end(U::ceil, sub(b_, centres, reach)), binary(b_, B::min, most, source_size_));

    const ValueId offsets = mul(b_, sub(b_, add(b_, sources, real(0.5)), centres), div(b_, real(1), stretch));
    const ValueId weights = only_where(binary(b_, B::less_or_equal, sources, end(U::floor, add(b_, centres, reach))),
                                       weight_at(unary(b_, U::abs, offsets), kernel));
    const ValueId total = reduce(b_, Reduce::Function::sum, weights, {1}, true);
    const ValueId has_weight =
        binary(b_, B::greater_or_equal, unary(b_, U::abs, total), real(1000 * std::numeric_limits<float>::min()));
    const ValueId is_on_image = binary(b_, B::equal, centres, tf_ops::clamp(b_, centres, real(0), source_size_));
    return blend(sources, only_where(binary(b_, B::logical_and, has_weight, is_on_image), div(b_, weights, total)));
  }

  /// The mean over the part of the image that each result pixel covers.
  ValueId average(bool aligns_corners) const {
    const ValueId count = cast(b_, result_size_, ElementType::f32);
    const ValueId ends = aligns_corners ? cast(b_, binary(b_, B::greater, count, real(1)), ElementType::f32) : real(0);
    const ValueId step = div(b_, sub(b_, source_size_, ends), sub(b_, count, ends));
    const ValueId low = mul(b_, pixels_, step);
    const ValueId high = mul(b_, add(b_, pixels_, real(1)), step);
    const ValueId sources = run_from(unary(b_, U::floor, low), add(b_, unary(b_, U::ceil, step), real(1)));
    const ValueId covered =
        sub(b_, binary(b_, B::min, add(b_, sources, real(1)), high), binary(b_, B::max, sources, low));
    // The run's spare places repeat its last pixel, so that an infinity beside it stays out.
    const ValueId last = sub(b_, unary(b_, U::ceil, high), real(1));
    return blend(binary(b_, B::min, sources, last), div(b_, unary(b_, U::relu, covered), step));
  }

 private:
  ValueId real(double value) const { return scalar(b_, ElementType::f32, value); }
  ValueId only_where(ValueId condition, ValueId x) const { return where(b_, condition, x, real(0)); }
  ValueId inside(ValueId at) const { return tf_ops::clamp(b_, at, real(0), sub(b_, source_size_, real(1))); }
  ValueId run_from(ValueId first, ValueId length) const {
    return add(b_, first, cast(b_, count_up(b_, length), ElementType::f32));
  }

  /// Both are [result pixels, run].
  ValueId blend(ValueId sources, ValueId weights) const {
    const ValueId runs = gather(b_, image_, cast(b_, inside(sources), ElementType::i64), axis_);
    const ValueId terms = mul(b_, runs, unsqueeze(b_, weights, axis_ == 1 ? Ints{2, 3} : Ints{2}));
    return reduce(b_, Reduce::Function::sum, terms, {axis_ + 1}, false);
  }

  static double radius_of(const std::string& kernel) {
    constexpr std::pair<std::string_view, double> kRadii[] = {{"lanczos1", 1},   {"lanczos3", 3},     {"lanczos5", 5},
                                                              {"gaussian", 1.5}, {"box", 1},          {"triangle", 1},
                                                              {"keyscubic", 2},  {"mitchellcubic", 2}};
    for (const auto& [name, radius] : kRadii) {
      if (name == kernel) return radius;
    }
    throw InvalidModel("there is no kernel '{}'", kernel);
  }

  ValueId weight_at(ValueId distance, const std::string& kernel) const {
    const auto is_below = [&](double bound) { return binary(b_, B::less, distance, real(bound)); };
    const auto cubic = [&](const std::array<double, 4>& terms) {
      ValueId sum = real(terms[0]);
      for (const double term : std::span(terms).subspan(1)) sum = add(b_, mul(b_, sum, distance), real(term));
      return sum;
    };
    const double radius = radius_of(kernel);
    ValueId weight;
    if (kernel == "box") {
      weight = scaled(b_, add(b_, unary(b_, U::sign, sub(b_, real(0.5), distance)), real(1)), 0.5);
    } else if (kernel == "triangle") {
      weight = sub(b_, real(1), distance);
    } else if (kernel == "gaussian") {
      weight = unary(b_, U::exp, scaled(b_, mul(b_, distance, distance), -2));
    } else if (kernel == "keyscubic") {
      weight = where(b_, is_below(1), cubic({1.5, -2.5, 0, 1}), cubic({-0.5, 2.5, -4, 2}));
    } else if (kernel == "mitchellcubic") {
      weight = where(b_, is_below(1), cubic({7.0 / 6, -2, 0, 8.0 / 9}), cubic({-7.0 / 18, 2, -10.0 / 3, 16.0 / 9}));
    } else {
      const auto sinc = [&](ValueId angle) { return div(b_, unary(b_, U::sin, angle), angle); };
      const ValueId angle = scaled(b_, distance, std::numbers::pi);
      weight = where(b_, is_below(1e-3), real(1), mul(b_, sinc(angle), sinc(div(b_, angle, real(radius)))));
    }
    return only_where(is_below(radius), weight);
  }

  Builder& b_;
  ValueId image_;
  int64_t axis_;
  ValueId source_size_;
  ValueId result_size_;
  /// The numbers of the result's pixels, as a column.
  ValueId pixels_;
};

/// In f32, and of rank 4 even if the file does not say so.
ValueId image_of(Call& n) {
  const ValueId image = cast(n.b, n[0], ElementType::f32);
  if (!n.b.shape(image).is_ranked()) return n.b.emit(Transpose{{0, 1, 2, 3}}, {image});
  if (n.b.rank(image) != 4) throw InvalidModel("its images must have rank 4, but are {}", n.b.shape(image));
  return image;
}

ValueIds scale_and_translate(Call& n) {
  ValueId image = image_of(n);
  for (const int64_t axis : {1, 2}) {
    const ValueId index = scalar(n.b, ElementType::i64, static_cast<double>(axis - 1));
    image = AxisFilter(n.b, image, n[1], axis)
                .scale_and_translate(gather(n.b, n[2], index), gather(n.b, n[3], index),
                                     lower_case(n.text("kernel_type", "lanczos3")), n.flag("antialias", true));
  }
  return {image};
}

ValueIds resize_by_area(Call& n) {
  ValueId image = image_of(n);
  for (const int64_t axis : {1, 2}) image = AxisFilter(n.b, image, n[1], axis).average(n.flag("align_corners"));
  return {image};
}

constexpr tf_ops::Entry kFilteredResizeOps[] = {
    {"ScaleAndTranslate", scale_and_translate},
    {"ResizeArea", resize_by_area},
};

}  // namespace

tf_ops::Table filtered_resize_ops() { return kFilteredResizeOps; }

}  // namespace brink::formats::tensorflow
