#include "data/picture.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/errors.h"
#include "base/numbers.h"
#include "brink/resize.h"
#include "data/pictures/pixels.h"

namespace brink::cli {
namespace {

using PictureDecoder = Pixels (*)(std::string_view);

PictureDecoder decoder_of(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xD8\xFF")) return decode_jpeg;
  if (bytes.starts_with("\x89PNG")) return decode_png;
  if (bytes.starts_with("GIF8")) return decode_gif;
  if (bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6') return decode_pnm;
  return is_bitmap(bytes) ? decode_bitmap : nullptr;
}

/// What the axes of an input mean. A missing size is open.
struct Frame {
  std::optional<int64_t> height;
  std::optional<int64_t> width;
  std::optional<int64_t> channels;
  std::optional<int64_t> batch;
  /// The letters of its axes, such as "NCHW".
  std::string layout;
};

/// How likely a size is to count channels; 0 if it cannot.
int likelihood(std::optional<int64_t> size) { return size == 3 ? 4 : size == 1 ? 3 : size == 4 ? 2 : !size ? 1 : 0; }

Frame frame_of(const TensorInfo& input, const Habits& habits) {
  const std::vector<Dimension> shape = input.shape.value_or(std::vector<Dimension>(4));
  Frame frame{.channels = 1, .batch = 1};
  if (shape.size() == 2) frame.layout = "HW";
  if (shape.size() == 3 || shape.size() == 4) {
    const int first = likelihood(shape[shape.size() - 3].size);
    const int last = likelihood(shape.back().size);
    if (shape.size() == 3 && !shape[0].size && last == 0) {
      frame.layout = "NHW";
    } else if (first + last > 0) {
      frame.layout = last > first || (last == first && habits.channels_last) ? "HWC" : "CHW";
      if (shape.size() == 4) frame.layout.insert(0, 1, 'N');
    }
  }
  for (size_t axis = 0; axis < frame.layout.size(); ++axis) {
    const char name = frame.layout[axis];
    (name == 'N'   ? frame.batch
     : name == 'C' ? frame.channels
     : name == 'H' ? frame.height
                   : frame.width) = shape[axis].size;
  }
  const bool is_row_of_features = frame.layout == "HW" && frame.height.value_or(1) == 1 && frame.width;
  if (frame.layout.empty() || is_row_of_features || input.type == ElementType::boolean) {
    throw InvalidArgument(
        "it is a picture, but input '{}' is {}: expected [N,C,H,W], [N,H,W,C] or [H,W], with 1, 3 or 4 channels\n"
        "  hint: give the input as .npy",
        input.name, input);
  }
  return frame;
}

/// One channel of the picture as gray, RGB or RGBA, which have 1, 3 and 4 `channels`.
template <class Level>
Tensor plane_of(const Pixels& pixels, int64_t channel, int64_t channels) {
  const Ints& shape = pixels.values.shape();
  const int64_t stored = shape[2];
  const bool is_alpha = channel == 3;
  if (is_alpha && stored % 2 == 1) return filled(ElementType::f32, {shape[0], shape[1]}, pixels.white);
  const bool is_mixed = channels == 1 && stored >= 3;
  const int64_t source = is_alpha ? stored - 1 : stored >= 3 ? channel : 0;
  Tensor plane(ElementType::f32, {shape[0], shape[1]});
  const Level* pixel = pixels.values.values<Level>().data();
  for (float& value : plane.values<float>()) {
    // The luma of ITU-R BT.601, with weights in 65536ths.
    value = static_cast<float>(is_mixed ? (19595U * pixel[0] + 38470U * pixel[1] + 7471U * pixel[2] + 32768U) >> 16
                                        : pixel[source]);
    pixel += stored;
  }
  return plane;
}

bool is_sideways(const Pixels& pixels) { return pixels.orientation >= 5; }

/// The picture's levels upright, at that size, as f32[H,W,C] or f32[C,H,W].
Tensor levels_of(const Pixels& pixels, int64_t height, int64_t width, int64_t channels, bool channels_last) {
  const int turn = pixels.orientation;
  const bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool from_bottom = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  const bool sideways = is_sideways(pixels);
  const Ints size = sideways ? Ints{width, height} : Ints{height, width};
  const auto extract = pixels.white > UINT8_MAX ? plane_of<std::uint16_t> : plane_of<std::uint8_t>;

  Tensor levels(ElementType::f32, channels_last ? Ints{height, width, channels} : Ints{channels, height, width});
  for (int64_t channel = 0; channel < channels; ++channel) {
    Tensor plane = extract(pixels, channel, channels);
    if (plane.shape() != size) plane = resized(plane, size[0], size[1]);
    const std::span<const float> from = plane.values<float>();
    const std::span<float> to = levels.values<float>().subspan(channels_last ? channel : channel * height * width);
    for (int64_t i = 0; i < height * width; ++i) {
      int64_t row = sideways ? i % width : i / width;
      int64_t column = sideways ? i / width : i % width;
      if (from_bottom) row = size[0] - 1 - row;
      if (from_right) column = size[1] - 1 - column;
      to[channels_last ? i * channels : i] = std::nearbyint(from[row * size[1] + column]);
    }
  }
  return levels;
}

/// Brings the levels into the input's range, and says what that is.
std::string fit_levels(std::span<float> levels, int white, const TensorInfo& input) {
  const ElementType type = input.type;
  if (!is_float(type) && size_of(type) > 1) {
    if (const float brightest = std::ranges::max(levels); type == ElementType::i16 && brightest > INT16_MAX) {
      throw InvalidArgument(
          "it holds {}, which input '{}' of i16 cannot hold\n  hint: scale it to fit, and give it as .npy", brightest,
          input.name);
    }
    return format("0 to {}", white);
  }
  const float zero = type == ElementType::i8 ? 128 : 0;
  for (float& level : levels) {
    const double scaled = level * double{UINT8_MAX} / white;
    level = static_cast<float>(is_float(type) ? scaled : std::nearbyint(scaled)) - zero;
  }
  return type == ElementType::i8 ? "-128 to 127" : "0 to 255";
}

Tensor batch_of(const Tensor& picture, const Ints& shape) {
  Tensor batch(picture.type(), shape);
  for (size_t at = 0; at < batch.size_bytes(); at += picture.size_bytes()) {
    std::memcpy(batch.data() + at, picture.data(), picture.size_bytes());
  }
  return batch;
}

}  // namespace

bool is_picture(std::string_view bytes) { return decoder_of(bytes) != nullptr; }

Fitted read_picture(std::string_view bytes, const TensorInfo& input, const Habits& habits) {
  const Frame frame = frame_of(input, habits);
  const Pixels pixels = decoder_of(bytes)(bytes);
  const Ints& stored = pixels.values.shape();
  const int64_t own_height = stored[is_sideways(pixels) ? 1 : 0];
  const int64_t own_width = stored[is_sideways(pixels) ? 0 : 1];
  const bool is_deep = pixels.white > UINT8_MAX;
  std::string account = format("a {}x{} picture{}", own_width, own_height, is_deep ? " of 16 bits" : "");
  if (pixels.orientation != 1) account += ", turned upright";

  // An open size keeps the picture's proportions.
  const auto in_proportion = [](int64_t own, std::optional<int64_t> other, int64_t own_other) {
    return other ? std::max<int64_t>(1, (checked_multiply(*other, own) + own_other / 2) / own_other) : own;
  };
  const int64_t width = frame.width.value_or(in_proportion(own_width, frame.height, own_height));
  const int64_t height = frame.height.value_or(in_proportion(own_height, frame.width, own_width));
  const int64_t channels = frame.channels.value_or(stored[2] >= 3 ? 3 : 1);
  check_picture_size(width, height);
  if (width != own_width || height != own_height) account += format(", resized to {}x{}", width, height);
  if (frame.batch > 1) account += format(", repeated {} times", *frame.batch);

  Tensor levels = levels_of(pixels, height, width, channels, frame.layout.ends_with('C'));
  const std::string range = fit_levels(levels.values<float>(), pixels.white, input);
  const std::string_view colours = channels == 1 ? "gray" : channels == 3 ? "RGB" : "RGBA";
  account += format(", as {} from {} in {} order", colours, range, frame.layout);
  if (is_deep && is_float(input.type)) {
    account += format("\n  its low bits are fractions; --input \"{}{{u16}}\" gives its own values, from 0 to {}",
                      input.name, pixels.white);
  } else if (is_deep && size_of(input.type) == 1) {
    account += format("\n  it is rounded to the 8 bits that {} holds", input.type);
  }
  if (!habits.preprocessed && is_float(input.type)) {
    account += "\n  --mean_values, --scale_values and --reverse_input_channels change that, if the model needs it";
  }

  Ints shape;
  for (const char name : frame.layout) {
    shape.push_back(name == 'N' ? frame.batch.value_or(1) : name == 'C' ? channels : name == 'H' ? height : width);
  }
  return {batch_of(converted(levels, input.type), shape), account};
}

}  // namespace brink::cli
