#include "data/sound.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/files/output_file.h"
#include "base/numbers.h"
#include "console.h"
#include "data/wav_file.h"

namespace brink::cli {
namespace {

constexpr int64_t kMostChannels = 16;
constexpr double kFullScale16 = 32768;
constexpr int64_t kSamplesAtOnce = 1 << 16;

double level_of(double sample) { return std::min(std::round(sample * kFullScale16), kFullScale16 - 1); }
bool fits_full_scale(double sample) { return std::abs(sample) <= 1; }

/// A shape for samples: one axis is time, at most one other is channels, and the rest are 1. With steps, axis 0 is
/// time too, and the sound goes on from each step to the next.
struct Arrangement {
  Ints shape;
  size_t time_axis = 0;
  bool has_steps = false;

  std::span<const int64_t> step_shape() const { return std::span(shape).subspan(has_steps ? 1 : 0); }
  size_t long_axis() const { return has_steps ? 0 : time_axis; }
  /// The frames of sound in one place along long_axis().
  int64_t grain() const { return has_steps ? shape[time_axis] : 1; }
  int64_t frames() const { return shape[long_axis()] * grain(); }
  int64_t channels() const { return product(resized(1).shape) / std::max<int64_t>(1, grain()); }
  bool is_valid() const {
    const Ints sizes = resized(1).shape;
    return channels() > 0 &&
           std::ranges::count_if(sizes, [](int64_t size) { return size != 1; }) <= (grain() != 1 ? 2 : 1);
  }
  bool is_interleaved() const { return product(step_shape().first(time_axis - (has_steps ? 1 : 0))) == 1; }

  Arrangement resized(int64_t size) const {
    Arrangement other = *this;
    other.shape[long_axis()] = size;
    return other;
  }

  /// From the frame and the channel to the element.
  auto indexer() const {
    return
        [run = shape[time_axis], count = channels(), interleaved = is_interleaved()](int64_t frame, int64_t channel) {
          return interleaved ? frame * count + channel : (frame / run * count + channel) * run + frame % run;
        };
  }
};

size_t longest_axis(const Ints& shape, size_t first = 0) {
  return static_cast<size_t>(std::ranges::max_element(std::span(shape).subspan(first)) - std::span(shape).begin());
}

/// Of the open axes, one is time. If there are more, the first axis is a batch and another has the file's channels.
Arrangement arrangement_for(const std::vector<Dimension>& dimensions, const WavReader& sound, const Habits& habits) {
  Ints shape;
  std::vector<size_t> open;
  for (const Dimension& dimension : dimensions) {
    if (!dimension.size) open.push_back(shape.size());
    shape.push_back(dimension.size.value_or(1));
  }
  const size_t longest = longest_axis(shape);
  const bool has_fixed_length = shape[longest] > kMostChannels;
  if (has_fixed_length && dimensions[0].symbol == kStepsSymbol) {
    shape[0] = ceil_div(sound.frames(), shape[longest]);
    return {shape, longest, true};
  }
  const auto is_time = [&](size_t axis) { return dimensions[axis].symbol == kTimeSymbol; };
  if (!open.empty() && open[0] == 0 && !is_time(0) && (open.size() > 1 || has_fixed_length)) open.erase(open.begin());
  if (open.empty()) return {shape, longest};
  if (!habits.channels_last) std::reverse(open.begin(), open.end());
  std::stable_partition(open.begin(), open.end(), is_time);
  shape[open[0]] = sound.frames();
  if (open.size() > 1 && open[0] != 0) shape[open[1]] = sound.channels();
  return {shape, open[0]};
}

/// The part of the input that starts at frame `first` of the sound, with silence after the sound's end.
Tensor decoded(WavReader& sound, const Arrangement& to, int64_t first, const TensorInfo& input) {
  const int64_t channels = sound.channels();
  const int64_t mixed = channels / to.channels();
  const int64_t frames = std::min(to.frames(), sound.frames() - first);
  const int64_t block = ceil_div(kSamplesAtOnce, channels);
  const auto index = to.indexer();
  Tensor tensor(ElementType::f64, to.shape);
  const auto values = tensor.values<double>();
  std::vector<double> samples;
  for (int64_t start = 0; start < frames; start += block) {
    samples.resize(std::min(block, frames - start) * channels);
    sound.read(first + start, samples);
    for (int64_t i = 0; i < std::ssize(samples); ++i) {
      values[index(start + i / channels, i % channels / mixed)] += samples[i] / static_cast<double>(mixed);
    }
  }
  if (input.type != ElementType::i16) return converted(tensor, input.type);
  for (double& value : values) {
    if (!fits_full_scale(value)) {
      throw InvalidArgument(
          "the sound has the sample {}, but input '{}' is of i16, which holds -1 to 1\n  hint: make "
          "the sound quieter",
          value, input.name);
    }
    value = level_of(value);
  }
  return converted(tensor, input.type);
}

FittedSound fitted_sound(const WavReader& opened, const TensorInfo& input, const Habits& habits) {
  const auto sound = std::make_shared<WavReader>(opened);
  const std::vector<Dimension> dimensions = input.shape.value_or(std::vector<Dimension>(2));
  const bool is_integer = input.type == ElementType::i16;
  const Arrangement to = dimensions.empty() ? Arrangement{} : arrangement_for(dimensions, *sound, habits);
  if (dimensions.empty() || !to.is_valid() || (to.channels() != 1 && to.channels() != sound->channels()) ||
      !(is_float(input.type) || is_integer)) {
    throw InvalidArgument(
        "it is a sound with {} channel(s), but input '{}' is {}: expected floats or i16 as [T], [1,T], [1,C,T] or "
        "[1,T,C]\n"
        "  hint: if the model takes features, not samples, give them as .npy",
        sound->channels(), input.name, input);
  }
  if (sound->frames() > to.frames()) {
    throw InvalidArgument(
        "it has {} samples, but input '{}' is {} and holds only {}\n  hint: give it all to `brink stream`, or leave "
        "time open with -1 in --input_shape, or cut the sound to the part that you mean",
        sound->frames(), input.name, input, to.frames());
  }

  std::string account = format("{} samples at {} Hz", sound->frames(), sound->sample_rate());
  if (sound->has_stale_length()) account += ", read past the length in its header";
  if (to.channels() != sound->channels()) account += format(", mixed from {} channels to one", sound->channels());
  if (to.has_steps) account += format(", in steps of {}", to.grain());
  if (sound->frames() < to.frames()) account += format(", padded with silence to {}", to.frames());
  account += is_integer ? ", as 16-bit integers" : ", from -1 to 1";

  const auto whole = [=] { return decoded(*sound, to, 0, input); };
  const auto frames = [=](size_t axis, int64_t first, int64_t count) {
    if (axis != to.long_axis()) return frames_of(whole(), axis, first, count);
    return decoded(*sound, to.resized(count), first * to.grain(), input);
  };
  return {{input.type, to.shape, whole, frames}, account, sound->sample_rate(), to.frames()};
}

Arrangement arrangement_of(const LongOutput& output) {
  const Ints shape = output.shape.empty() ? Ints{1} : output.shape;
  Arrangement from{shape, output.time_axis.value_or(longest_axis(shape))};
  if (output.has_steps && shape.size() > 1 && shape[longest_axis(shape, 1)] > kMostChannels) {
    from = {shape, longest_axis(shape, 1), true};
  }
  if (!from.is_valid() || from.channels() > kMostChannels ||
      !(is_float(output.type) || output.type == ElementType::i16)) {
    throw InvalidArgument(
        "{} is no sound: expected floats or i16 as [T], [1,T], [1,C,T] or [1,T,C]\n  hint: write .npy",
        type_text(output.type, output.shape));
  }
  return from;
}

/// `count` frames from `first` on, which lie within one step.
std::vector<double> interleaved(const LongOutput& output, const Arrangement& from, int64_t first, int64_t count) {
  const int64_t channels = from.channels();
  if (from.is_interleaved()) return to_reals(output.elements(first * channels, count * channels));
  std::vector<double> samples(count * channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const std::vector<double> line = to_reals(output.elements(from.indexer()(first, channel), count));
    for (int64_t frame = 0; frame < count; ++frame) samples[frame * channels + channel] = line[frame];
  }
  return samples;
}

}  // namespace

bool is_wav(std::string_view bytes) {
  return bytes.size() >= kWavMagicBytes && bytes[0] == 'R' && bytes.substr(8, 4) == "WAVE";
}

FittedSound open_wav(const DiskFile& file, const TensorInfo& input, const Habits& habits) {
  return fitted_sound(WavReader(file), input, habits);
}

Fitted read_wav(std::string_view bytes, const TensorInfo& input, const Habits& habits) {
  const FittedSound sound = fitted_sound(WavReader(bytes), input, habits);
  return {sound.samples.whole(), sound.account, sound.sample_rate};
}

int64_t frames_as_sound(const LongOutput& output) { return arrangement_of(output).frames(); }

void write_wav(const std::string& path, const LongOutput& output, int64_t sample_rate) {
  const Arrangement from = arrangement_of(output);
  int64_t loud = 0;
  if (is_float(output.type)) {
    output.for_each_part(
        [&](const Tensor& part) { loud += std::ranges::count_if(to_reals(part), std::not_fn(fits_full_scale)); });
  }

  // libsndfile goes back to its header, which the target may not allow.
  OutputFile target(path);
  const DiskFile draft = DiskFile::scratch(path);
  WavWriter writer(draft, {sample_rate, from.channels(), from.frames(), loud > 0});
  const int64_t run = from.shape[from.time_axis];
  for (int64_t first = 0, count = 0; first < from.frames(); first += count) {
    count = std::min(kSamplesAtOnce / from.channels(), run - first % run);
    std::vector<double> samples = interleaved(output, from, first, count);
    if (loud > 0) {
      writer.write(std::vector<float>(samples.begin(), samples.end()));
      continue;
    }
    if (is_float(output.type)) std::ranges::transform(samples, samples.begin(), level_of);
    writer.write(std::vector<std::int16_t>(samples.begin(), samples.end()));
  }
  writer.finish();
  for (std::uint64_t at = 0; at < draft.size(); at += kPartBytes) {
    target.write(draft.part(at, std::min<std::uint64_t>(kPartBytes, draft.size() - at)));
  }
  target.commit();
  if (loud > 0) {
    note("{} of {} samples lie outside -1 to 1, so {} holds 32-bit floats", loud, product(output.shape), path);
  }
}

}  // namespace brink::cli
