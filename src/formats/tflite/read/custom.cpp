#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/tf_ops/audio.h"
#include "formats/tflite/read/flex_options.h"
#include "formats/tflite/read/node_reader.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"

namespace brink::formats::tflite {
namespace {

using namespace ops;
using tf_ops::Call;
using B = Binary::Function;

class NamedOptions {
 public:
  explicit NamedOptions(const Call& n) : numbers_(flex_numbers(NodeReader::operator_of(n).custom_options)) {}

  float real(std::string_view name, std::optional<double> fallback = {}) const {
    const auto found = numbers_.find(name);
    if (found == numbers_.end() && !fallback) throw InvalidModel("its option {} is missing", name);
    return static_cast<float>(found == numbers_.end() ? *fallback : found->second);
  }

  int64_t count(std::string_view name, std::optional<double> fallback = {}) const {
    const float value = real(name, fallback);
    if (!(value >= 1 && value <= 1e6F)) throw InvalidModel("its option {} is {}", name, value);
    return static_cast<int64_t>(value);
  }

 private:
  std::map<std::string, double, std::less<>> numbers_;
};

/// From offsets against anchors, both as centre and size with y first, to two corners.
ValueId decoded_boxes(Builder& b, ValueId encodings, ValueId anchors, const NamedOptions& options) {
  const auto scaled = [&](int64_t first, std::string_view y_scale, std::string_view x_scale) {
    const ValueId scales = b.constant(Tensor::of<float>({2}, {options.real(y_scale), options.real(x_scale)}));
    return div(b, slice(b, encodings, -1, first, first + 2), scales);
  };
  const ValueId anchor_sizes = slice(b, anchors, -1, 2, 4);
  const ValueId centres = add(b, mul(b, scaled(0, "y_scale", "x_scale"), anchor_sizes), slice(b, anchors, -1, 0, 2));
  const ValueId growth = unary(b, Unary::Function::exp, scaled(2, "h_scale", "w_scale"));
  const ValueId halves = mul(b, growth, mul(b, anchor_sizes, scalar_like(b, anchors, 0.5)));
  return concat(b, {sub(b, centres, halves), add(b, centres, halves)}, -1);
}

/// Gives boxes, classes, scores and their number. The places after the last detection hold zeros.
ValueIds detect(Call& n) {
  Builder& b = n.b;
  const NamedOptions options(n);
  const ValueId boxes = decoded_boxes(b, n[0], n[2], options);
  // A first column more than there are classes is the background.
  const ValueId scores = slice(b, n[1], 2, -options.count("num_classes"), INT64_MAX);
  const int64_t total = options.count("max_detections");
  const int64_t labels = options.count("max_classes_per_detection");
  // TFLite keeps a score that equals the threshold.
  tf_ops::SuppressionLimits limits{total, total, options.real("nms_iou_threshold"),
                                   std::nextafter(options.real("nms_score_threshold"), -HUGE_VALF)};
  const auto finish = [&](ValueId corners, ValueId classes, ValueId best, const tf_ops::Detections& found) {
    const ValueId count = reduce(b, Reduce::Function::sum, cast(b, found.valid, ElementType::f32), {1}, false);
    ValueIds results{corners, cast(b, classes, ElementType::f32), best};
    for (ValueId& result : results) result = labels == 1 ? result : tf_ops::fitted(b, result, 1, total * labels);
    results.push_back(count);
    return results;
  };

  if (options.real("use_regular_nms", 0) != 0) {
    limits.per_class = options.count("detections_per_class", 100);
    const tf_ops::Detections found = tf_ops::best_detections(b, boxes, transpose(b, scores, {0, 2, 1}), limits);
    return finish(tf_ops::detected_rows(b, boxes, found), found.classes, found.scores, found);
  }

  // The fast form suppresses once, on each box's best score, and then lists the box under its best classes.
  const ValueId best_scores = unsqueeze(b, reduce(b, Reduce::Function::max, scores, {2}, false), {1});
  const tf_ops::Detections found = tf_ops::best_detections(b, boxes, best_scores, limits);
  const int64_t listed = std::min(labels, options.count("num_classes"));
  const ValueIds best = b.emit_all(TopK{}, {tf_ops::detected_rows(b, scores, found), integers(b, {listed})});
  const ValueId classes = where(b, unsqueeze(b, found.valid, {2}), best[1], scalar_like(b, best[1], 0));
  const ValueId corners = concat(b, ValueIds(listed, tf_ops::detected_rows(b, boxes, found)), 2);
  return finish(reshape(b, corners, {-1, total * listed, 4}), reshape(b, classes, {-1, total * listed}),
                reshape(b, best[0], {-1, total * listed}), found);
}

ValueIds spectrogram(Call& n) {
  const NamedOptions options(n);
  return {tf_ops::audio_spectrogram(n.b, n[0], options.count("window_size"), options.count("stride"),
                                    options.real("magnitude_squared", 0) != 0)};
}

ValueIds cepstrum(Call& n) {
  const NamedOptions options(n);
  // TFLite reads the limits as whole numbers.
  return {tf_ops::mel_cepstrum(
      n.b, n[0], n[1],
      {std::trunc(options.real("lower_frequency_limit")), std::trunc(options.real("upper_frequency_limit")),
       options.count("filterbank_channel_count"), options.count("dct_coefficient_count")})};
}

/// MediaPipe stores TFLite's C structs as they lie in memory: padding, stride x and y, and for pools the window's
/// width and height and the activation.
template <size_t kCount>
std::array<std::int32_t, kCount> raw_options(const Call& n) {
  const std::string_view bytes = NodeReader::operator_of(n).custom_options;
  std::array<std::int32_t, kCount> fields{};
  if (bytes.size() < sizeof(fields))
    throw InvalidModel("its options are {} bytes, not {}", bytes.size(), sizeof(fields));
  std::memcpy(fields.data(), bytes.data(), sizeof(fields));
  return fields;
}

Window::Padding raw_padding(std::int32_t number) {
  if (number != 1 && number != 2) throw InvalidModel("there is no padding mode {}", number);
  return number == 1 ? Window::Padding::same_upper : Window::Padding::given;
}

ValueIds transposed_convolution_with_bias(Call& n) {
  Builder& b = n.b;
  const auto [padding, stride_x, stride_y] = raw_options<3>(n);
  const Ints weights = tf_ops::weight_sizes(b, n[1], 4);
  Window window = Window::of({weights[1], weights[2]});
  window.strides = {stride_y, stride_x};
  window.padding = raw_padding(padding);
  ValueId sizes = mul(b, slice(b, shape_of(b, n[0]), 0, 1, 3), integers(b, window.strides));
  if (window.padding == Window::Padding::given)
    sizes = add(b, sizes, integers(b, {weights[1] - stride_y, weights[2] - stride_x}));
  const ValueId x = to_channels_first(b, n[0], 4);
  return {
      to_channels_last(b, tf_ops::convolve_backwards(b, x, transpose(b, n[1], {3, 0, 1, 2}), n[2], window, sizes), 4)};
}

Window tiling_window(const Call& n) {
  const auto [padding, stride_x, stride_y, width, height] = raw_options<5>(n);
  if (stride_x != width || stride_y != height) throw Unsupported("only a stride equal to the window is supported");
  if (width < 1 || height < 1) throw InvalidModel("its window is {} by {}", height, width);
  Window window = Window::of({height, width});
  window.strides = window.kernel;
  window.padding = raw_padding(padding);
  return window;
}

/// The second output holds each winner's place within its window, row by row.
ValueIds max_pool_with_places(Call& n) {
  Builder& b = n.b;
  const Window window = tiling_window(n);
  const ValueId y = to_channels_last(b, b.emit(MaxPool{window}, {to_channels_first(b, n[0], 4)}), 4);
  const ValueId tiles = shape_of(b, y);
  const ValueId excess =
      sub(b, mul(b, tiles, integers(b, {1, window.kernel[0], window.kernel[1], 1})), shape_of(b, n[0]));
  const ValueId before = div(b, binary(b, B::max, excess, integers(b, {0})), integers(b, {2}));
  const ValueId padded =
      b.emit(Pad{}, {n[0], joined_lists(b, {before, sub(b, excess, before)}), scalar_like(b, y, -HUGE_VAL)});

  const auto size = [&](int64_t axis) { return list_element(b, tiles, axis); };
  const ValueId divided = joined_lists(
      b, {size(0), size(1), integers(b, {window.kernel[0]}), size(2), integers(b, {window.kernel[1]}), size(3)});
  const ValueId windows = reshape(b, transpose(b, reshape(b, padded, divided), {0, 1, 3, 5, 2, 4}),
                                  joined_lists(b, {tiles, integers(b, {-1})}));
  return {activated(b, y, raw_options<6>(n)[5]), b.emit(ArgReduce{.axis = -1, .keep_dims = false}, {windows})};
}

/// TFLite's own operator has the name of MediaPipe's, but takes integer positions that count through a whole sample.
ValueId unpool_to_positions(Call& n) {
  Builder& b = n.b;
  const auto [padding, stride_x, stride_y, width, height] = raw_options<5>(n);
  if (std::min({stride_x, stride_y, width, height}) < 1) throw InvalidModel("its window and strides must be positive");
  ValueId sizes = mul(b, shape_of(b, n[0]), integers(b, {1, stride_y, stride_x, 1}));
  if (raw_padding(padding) == Window::Padding::given) {
    sizes = add(b, sizes, integers(b, {0, height - stride_y, width - stride_x, 0}));
  }
  const ValueId rows = joined_lists(b, {list_element(b, sizes, 0), integers(b, {-1})});
  const ValueId zeros = reshape(b, fill(b, scalar_like(b, n[0], 0), sizes), rows);
  const ValueId positions = reshape(b, cast(b, n[1], ElementType::i64), rows);
  return reshape(b, b.emit(ScatterElements{.axis = 1}, {zeros, positions, reshape(b, n[0], rows)}), sizes);
}

ValueIds max_unpool(Call& n) {
  Builder& b = n.b;
  if (!is_float(b.element(n[1]))) return {unpool_to_positions(n)};
  const Ints kernel = tiling_window(n).kernel;
  const ValueId places = reshape(b, tf_ops::positions(b, integers(b, {product(kernel)})), {kernel[0], 1, kernel[1], 1});
  const ValueId is_winner = binary(b, B::equal, unsqueeze(b, cast(b, n[1], ElementType::i64), {2, 4}), places);
  const ValueId spread = where(b, is_winner, unsqueeze(b, n[0], {2, 4}), scalar_like(b, n[0], 0));
  return {reshape(b, spread, mul(b, shape_of(b, n[0]), integers(b, {1, kernel[0], kernel[1], 1})))};
}

constexpr tf_ops::Entry kCustomOps[] = {
    {"TFLite_Detection_PostProcess", detect},
    {"AudioSpectrogram", spectrogram},
    {"Mfcc", cepstrum},
    {"Convolution2DTransposeBias", transposed_convolution_with_bias},
    {"MaxPoolingWithArgmax2D", max_pool_with_places},
    {"MaxUnpooling2D", max_unpool},
};

}  // namespace

tf_ops::Table custom_ops() { return kCustomOps; }

}  // namespace brink::formats::tflite
