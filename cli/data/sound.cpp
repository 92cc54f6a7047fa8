#include "data/sound.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/numbers.h"
#include "console.h"
#include "data/bytes.h"

namespace brink::cli {
namespace {

constexpr std::uint64_t kPcm = 1;
constexpr std::uint64_t kFloat = 3;
constexpr std::uint64_t kExtensible = 0xFFFE;
constexpr std::uint64_t kLargestChunk = 0xFFFFFFFF;
/// Recorders that write to a pipe cannot know the length, and claim about 2 GB or more.
constexpr std::uint64_t kUnknownLength = 0x7FFF0000;
constexpr int64_t kMostChannels = 16;
constexpr double kFullScale16 = 32768;

struct Sound {
  int64_t sample_rate = 0;
  int64_t channels = 0;
  size_t sample_bytes = 0;
  bool is_float = false;
  std::string_view data;

  int64_t frames() const { return static_cast<int64_t>(data.size() / sample_bytes) / channels; }

  double sample(int64_t frame, int64_t channel) const {
    const std::uint64_t bits = little_endian(data, (frame * channels + channel) * sample_bytes, sample_bytes);
    if (is_float)
      return sample_bytes == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits)) : std::bit_cast<double>(bits);
    if (sample_bytes == 1) return (static_cast<double>(bits) - 128) / 128;
    return static_cast<double>(static_cast<int64_t>(bits << (64 - 8 * sample_bytes))) * 0x1p-63;
  }
};

Sound parse_format(std::string_view chunk) {
  std::uint64_t encoding = little_endian(chunk, 0, 2);
  if (encoding == kExtensible) encoding = little_endian(chunk, 24, 2);
  const std::uint64_t bits = little_endian(chunk, 14, 2);
  const Sound sound{.sample_rate = static_cast<int64_t>(little_endian(chunk, 4, 4)),
                    .channels = static_cast<int64_t>(little_endian(chunk, 2, 2)),
                    .sample_bytes = (bits + 7) / 8,
                    .is_float = encoding == kFloat};
  if (encoding == kFloat ? bits != 32 && bits != 64 : encoding != kPcm || bits < 8 || bits > 32) {
    throw InvalidArgument("it has WAV encoding {} with {} bits: expected PCM of 8 to 32 bits, or floats", encoding,
                          bits);
  }
  if (sound.channels == 0 || little_endian(chunk, 12, 2) != sound.channels * sound.sample_bytes) {
    throw InvalidArgument("it is damaged: its frame size does not fit {} channels of {} bits", sound.channels, bits);
  }
  return sound;
}

Sound parse_wav(std::string_view bytes) {
  if (!is_wav(bytes)) throw InvalidArgument("it does not begin as a WAV file does");
  std::optional<Sound> sound;
  for (std::uint64_t at = 12;;) {
    const std::string_view name = part_of(bytes, at, 4);
    const std::uint64_t size = little_endian(bytes, at + 4, 4);
    at += 8;
    if (name == "fmt ") sound = parse_format(part_of(bytes, at, size));
    if (name == "data") {
      if (!sound) throw InvalidArgument("it is damaged: expected its format before its samples");
      sound->data = size >= kUnknownLength ? bytes.substr(at, size) : part_of(bytes, at, size);
      if (sound->frames() == 0) throw InvalidArgument("it holds no samples");
      return *sound;
    }
    at += size + size % 2;
  }
}

/// A shape for samples: one axis is time, at most one other is channels, and the rest are 1.
struct Arrangement {
  Ints shape;
  size_t time_axis;

  int64_t frames() const { return shape[time_axis]; }
  int64_t channels() const { return frames() == 0 ? 1 : product(shape) / frames(); }
  bool is_valid() const {
    return std::count_if(shape.begin(), shape.end(), [&](int64_t size) { return size != 1; }) <=
           1 + (frames() != 1 ? 1 : 0);
  }
  int64_t index(int64_t frame, int64_t channel) const {
    const bool interleaved = product(std::span(shape).first(time_axis)) == 1;
    return interleaved ? frame * channels() + channel : channel * frames() + frame;
  }
};

Arrangement along_longest_axis(const Ints& shape) {
  return {shape, static_cast<size_t>(std::max_element(shape.begin(), shape.end()) - shape.begin())};
}

/// Of the open axes, one is time. If there are more, the first axis is a batch and another has the file's channels.
Arrangement arrangement_for(const std::vector<Dimension>& dimensions, const Sound& sound, const Habits& habits) {
  Ints shape;
  std::vector<size_t> open;
  for (const Dimension& dimension : dimensions) {
    if (!dimension.size) open.push_back(shape.size());
    shape.push_back(dimension.size.value_or(1));
  }
  const bool has_fixed_length = *std::max_element(shape.begin(), shape.end()) > kMostChannels;
  if (!open.empty() && open[0] == 0 && (open.size() > 1 || has_fixed_length)) open.erase(open.begin());
  if (open.empty()) return along_longest_axis(shape);
  if (!habits.channels_last) std::reverse(open.begin(), open.end());
  shape[open[0]] = sound.frames();
  if (open.size() > 1) shape[open[1]] = sound.channels;
  return {shape, open[0]};
}

}  // namespace

bool is_wav(std::string_view bytes) {
  return bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WAVE";
}

Fitted read_wav(std::string_view bytes, const TensorInfo& input, const Habits& habits) {
  const Sound sound = parse_wav(bytes);
  const std::vector<Dimension> dimensions = input.shape.value_or(std::vector<Dimension>(2));
  const bool is_integer = input.type == ElementType::i16;
  const Arrangement to = dimensions.empty() ? Arrangement{} : arrangement_for(dimensions, sound, habits);
  if (dimensions.empty() || !to.is_valid() || (to.channels() != 1 && to.channels() != sound.channels) ||
      !(is_float(input.type) || is_integer)) {
    throw InvalidArgument(
        "it is a sound with {} channel(s), but input '{}' is {}: expected floats or i16 as [T], [1,T], [1,C,T] or "
        "[1,T,C]\n"
        "  hint: if the model takes features, not samples, give them as .npy",
        sound.channels, input.name, input);
  }

  const int64_t mixed = sound.channels / to.channels();
  Tensor tensor(ElementType::f64, to.shape);
  const auto values = tensor.values<double>();
  for (int64_t frame = 0; frame < std::min(sound.frames(), to.frames()); ++frame) {
    for (int64_t channel = 0; channel < sound.channels; ++channel) {
      values[to.index(frame, channel / mixed)] += sound.sample(frame, channel) / static_cast<double>(mixed);
    }
  }
  if (is_integer) {
    for (double& value : values) value = std::clamp(std::round(value * kFullScale16), -kFullScale16, kFullScale16 - 1);
  }

  std::string account = format("{} samples at {} Hz", sound.frames(), sound.sample_rate);
  if (mixed > 1) account += format(", mixed from {} channels to one", mixed);
  if (sound.frames() > to.frames()) account += format(", cut to the first {}", to.frames());
  if (sound.frames() < to.frames()) account += format(", padded with silence to {}", to.frames());
  account += is_integer ? ", as 16-bit integers" : ", from -1 to 1";
  return {converted(tensor, input.type), account, sound.sample_rate};
}

std::string wav_file(const Tensor& tensor, int64_t sample_rate) {
  const Arrangement from = along_longest_axis(tensor.rank() == 0 ? Ints{1} : tensor.shape());
  const bool is_integer = tensor.type() == ElementType::i16;
  if (!from.is_valid() || from.channels() > kMostChannels || !(is_float(tensor.type()) || is_integer)) {
    throw InvalidArgument("{} is no sound: expected floats or i16 as [T], [1,T], [1,C,T] or [1,T,C]", tensor);
  }
  const std::uint64_t frame_bytes = 2 * from.channels();
  const std::uint64_t data_bytes = 2 * tensor.size();
  if (data_bytes + 36 > kLargestChunk) throw InvalidArgument("{} is too long for a WAV file", tensor);

  std::string bytes = "RIFF";
  append_little_endian(bytes, data_bytes + 36, 4);
  bytes += "WAVEfmt ";
  append_little_endian(bytes, 16, 4);
  append_little_endian(bytes, kPcm, 2);
  append_little_endian(bytes, from.channels(), 2);
  append_little_endian(bytes, sample_rate, 4);
  append_little_endian(bytes, sample_rate * frame_bytes, 4);
  append_little_endian(bytes, frame_bytes, 2);
  append_little_endian(bytes, 16, 2);
  bytes += "data";
  append_little_endian(bytes, data_bytes, 4);

  int64_t clipped = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value =
        real_at(tensor, from.index(i / from.channels(), i % from.channels())) * (is_integer ? 1 : kFullScale16);
    clipped += std::abs(value) <= kFullScale16 ? 0 : 1;
    append_little_endian(bytes, std::isnan(value) ? 0 : std::lround(std::clamp(value, -kFullScale16, kFullScale16 - 1)),
                         2);
  }
  if (clipped > 0) warn("{} of {} samples lie outside -1 to 1, and are clipped", clipped, tensor.size());
  return bytes;
}

}  // namespace brink::cli
