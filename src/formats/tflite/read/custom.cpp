#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/tf_ops/audio.h"
#include "formats/common/tf_ops/detection.h"
#include "formats/tflite/read/flex_options.h"
#include "formats/tflite/read/node_reader.h"
#include "ops/indexing/scatter.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"

namespace brink::formats::tflite {
namespace {

using namespace ops;
using tf_ops::Call;
using B = Binary::Function;

tf_ops::NamedOptions named_options(const Call& n) {
  return tf_ops::NamedOptions(flex_numbers(NodeReader::operator_of(n).custom_options));
}

ValueIds spectrogram(Call& n) {
  const tf_ops::NamedOptions options = named_options(n);
  return {tf_ops::audio_spectrogram(n.b, n[0], options.count("window_size"), options.count("stride"),
                                    options.real("magnitude_squared", 0) != 0)};
}

ValueIds cepstrum(Call& n) {
  const tf_ops::NamedOptions options = named_options(n);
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
    {"TFLite_Detection_PostProcess", [](Call& n) { return tf_ops::postprocess_detections(n, named_options(n)); }},
    {"AudioSpectrogram", spectrogram},
    {"Mfcc", cepstrum},
    {"Convolution2DTransposeBias", transposed_convolution_with_bias},
    {"MaxPoolingWithArgmax2D", max_pool_with_places},
    {"MaxUnpooling2D", max_unpool},
};

}  // namespace

tf_ops::Table custom_ops() { return kCustomOps; }

}  // namespace brink::formats::tflite
