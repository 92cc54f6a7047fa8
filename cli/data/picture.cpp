#include "data/picture.h"

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <algorithm>
#include <climits>

#include "base/numbers.h"
#include "data/bytes.h"

namespace brink::cli {
namespace {

using namespace std::string_view_literals;

/// Keeps every offset into a picture within an int, which is what stb counts in.
constexpr int64_t kMostPixels = int64_t{1} << 28;
constexpr int kUpright = 1;

struct Pixels {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<stbi_uc> values = {};
};

/// What the axes of an input mean. A missing size is open.
struct Frame {
  std::optional<int64_t> height;
  std::optional<int64_t> width;
  std::optional<int64_t> channels;
  std::optional<int64_t> batch;
  /// The letters of its axes, such as "NCHW".
  std::string layout;
};

const stbi_uc* start_of(std::string_view bytes) { return reinterpret_cast<const stbi_uc*>(bytes.data()); }

/// The TIFF structure in a JPEG's or a PNG's EXIF block.
std::string_view exif_of(std::string_view bytes) {
  constexpr std::string_view kExif = "Exif\0\0"sv;
  constexpr std::uint64_t kStartOfScan = 0xFFDA;
  if (bytes.starts_with("\xFF\xD8")) {
    for (size_t at = 2; big_endian(bytes, at, 2) != kStartOfScan; at += 2 + big_endian(bytes, at + 2, 2)) {
      const std::string_view segment = part_of(bytes, at + 4, big_endian(bytes, at + 2, 2) - 2);
      if (segment.starts_with(kExif)) return segment.substr(kExif.size());
    }
  } else if (bytes.starts_with("\x89PNG")) {
    for (size_t at = 8; at < bytes.size(); at += 12 + big_endian(bytes, at, 4)) {
      if (part_of(bytes, at + 4, 4) == "eXIf") return part_of(bytes, at + 8, big_endian(bytes, at, 4));
    }
  }
  return {};
}

int exif_orientation(std::string_view bytes) {
  constexpr std::uint64_t kOrientationTag = 0x112;
  try {
    const std::string_view tiff = exif_of(bytes);
    if (tiff.empty()) return kUpright;
    const auto number = tiff.starts_with("II") ? little_endian : big_endian;
    const std::uint64_t directory = number(tiff, 4, 4);
    for (std::uint64_t i = 0; i < number(tiff, directory, 2); ++i) {
      const std::uint64_t entry = directory + 2 + 12 * i;
      if (number(tiff, entry, 2) == kOrientationTag) return static_cast<int>(number(tiff, entry + 8, 2));
    }
  } catch (const Error&) {
    // Viewers show a picture with damaged metadata as it is stored.
  }
  return kUpright;
}

Pixels upright(Pixels stored, int orientation) {
  if (orientation <= kUpright || orientation > 8) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Pixels result = stored;
  if (transposed) std::swap(result.width, result.height);
  stbi_uc* to = result.values.data();
  for (int y = 0; y < result.height; ++y) {
    for (int x = 0; x < result.width; ++x, to += stored.channels) {
      int column = transposed ? y : x;
      int row = transposed ? x : y;
      if (from_right) column = stored.width - 1 - column;
      if (from_bottom) row = stored.height - 1 - row;
      std::copy_n(&stored.values[(int64_t{row} * stored.width + column) * stored.channels], stored.channels, to);
    }
  }
  return result;
}

void check_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1 || width > kMostPixels / height) {
    throw InvalidArgument("a picture of {}x{} is outside the limit of 1 to {} pixels", width, height, kMostPixels);
  }
}

/// Feeds stb, and notices if it wants more than there is: for most formats stb would make up the rest.
struct Source {
  std::string_view rest;
  bool ran_out = false;

  static int read(void* self, char* target, int wanted) {
    constexpr int kReadAhead = 128;
    Source& source = *static_cast<Source*>(self);
    const int count = static_cast<int>(source.rest.copy(target, wanted));
    source.rest.remove_prefix(count);
    source.ran_out = source.ran_out || (count < wanted && (count == 0 || wanted != kReadAhead));
    return count;
  }
  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<Source*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int at_end(void* self) { return static_cast<int>(static_cast<Source*>(self)->rest.empty()); }
};

Pixels decode(std::string_view bytes, std::optional<int64_t> wanted_channels) {
  Pixels pixels;
  int stored_channels = 0;
  stbi_info_from_memory(start_of(bytes), static_cast<int>(bytes.size()), &pixels.width, &pixels.height,
                        &stored_channels);
  check_size(pixels.width, std::abs(int64_t{pixels.height}));
  pixels.channels = static_cast<int>(wanted_channels.value_or(stored_channels >= 3 ? 3 : 1));
  const stbi_io_callbacks callbacks{Source::read, Source::skip, Source::at_end};
  Source source{bytes};
  const std::unique_ptr<stbi_uc, void (*)(void*)> values(
      stbi_load_from_callbacks(&callbacks, &source, &pixels.width, &pixels.height, &stored_channels, pixels.channels),
      stbi_image_free);
  if (source.ran_out) throw InvalidArgument("the picture is cut short or damaged: expected more pixels");
  if (!values) throw InvalidArgument("the picture is damaged or of a rare kind: {}", stbi_failure_reason());
  pixels.values.assign(values.get(), values.get() + int64_t{pixels.width} * pixels.height * pixels.channels);
  return pixels;
}

/// Bilinear, widened when shrinking so that nothing aliases: what Pillow and torchvision train with.
Pixels resized(Pixels from, int64_t width, int64_t height) {
  check_size(width, height);
  if (from.width == width && from.height == height) return from;
  Pixels to{static_cast<int>(width), static_cast<int>(height), from.channels};
  to.values.resize(width * height * from.channels);
  if (stbir_resize_uint8_generic(from.values.data(), from.width, from.height, 0, to.values.data(), to.width, to.height,
                                 0, to.channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE,
                                 STBIR_COLORSPACE_LINEAR, nullptr) == 0) {
    throw std::bad_alloc();
  }
  return to;
}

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

Tensor arranged(const Pixels& pixels, const Frame& frame, ElementType type) {
  Ints shape;
  for (const char name : frame.layout) {
    shape.push_back(name == 'N'   ? frame.batch.value_or(1)
                    : name == 'C' ? pixels.channels
                    : name == 'H' ? pixels.height
                                  : pixels.width);
  }
  const size_t count = pixels.values.size();
  const size_t channels = frame.layout.ends_with('C') ? 1 : pixels.channels;
  const int zero = type == ElementType::i8 ? 128 : 0;
  Tensor tensor(ElementType::i16, shape);
  for (auto rest = tensor.values<std::int16_t>(); !rest.empty(); rest = rest.subspan(count)) {
    for (size_t i = 0; i < count; ++i) {
      rest[i % channels * (count / channels) + i / channels] = static_cast<std::int16_t>(pixels.values[i] - zero);
    }
  }
  return converted(tensor, type);
}

}  // namespace

bool is_picture(std::string_view bytes) {
  int width = 0;
  int height = 0;
  int channels = 0;
  return !bytes.empty() && bytes.size() <= INT_MAX &&
         stbi_info_from_memory(start_of(bytes), static_cast<int>(bytes.size()), &width, &height, &channels) != 0;
}

Fitted read_picture(std::string_view bytes, const TensorInfo& input, const Habits& habits) {
  const Frame frame = frame_of(input, habits);
  const int orientation = exif_orientation(bytes);
  Pixels pixels = upright(decode(bytes, frame.channels), orientation);
  std::string account = format("a {}x{} picture", pixels.width, pixels.height);
  if (orientation > kUpright) account += ", turned upright";

  // An open size keeps the picture's proportions.
  const auto in_proportion = [](int own, std::optional<int64_t> other, int own_other) {
    return other ? std::max<int64_t>(1, (checked_multiply(*other, own) + own_other / 2) / own_other) : own;
  };
  const int64_t width = frame.width.value_or(in_proportion(pixels.width, frame.height, pixels.height));
  const int64_t height = frame.height.value_or(in_proportion(pixels.height, frame.width, pixels.width));
  if (width != pixels.width || height != pixels.height) account += format(", resized to {}x{}", width, height);
  pixels = resized(std::move(pixels), width, height);

  if (frame.batch > 1) account += format(", repeated {} times", *frame.batch);
  account += format(", as {} from {} in {} order",
                    pixels.channels == 1   ? "gray"
                    : pixels.channels == 3 ? "RGB"
                                           : "RGBA",
                    input.type == ElementType::i8 ? "-128 to 127" : "0 to 255", frame.layout);
  if (!habits.preprocessed && is_float(input.type)) {
    account += "\n  --mean_values, --scale_values and --reverse_input_channels change that, if the model needs it";
  }
  return {arranged(pixels, frame, input.type), account};
}

}  // namespace brink::cli
