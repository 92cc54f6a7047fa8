#include "data/sample_rate.h"

#include <cmath>
#include <set>

#include "base/errors.h"
#include "data/outputs.h"
#include "data/sound.h"

namespace brink::cli {
namespace {

/// A model may trim or pad the ends by this share. The nearest usual rates, 44.1 and 48 kHz, differ by 8%.
constexpr double kMostTrimmed = 0.05;
/// Its bytes in a second must fit 32 bits.
constexpr int64_t kHighestRate = 10'000'000;

[[noreturn]] void refuse_rate(const std::string& path, const std::string& cause) {
  throw InvalidArgument("-o {}: its sample rate is not known: {}\n  hint: give it with --rate, or write .npy", path,
                        cause);
}

int64_t only_rate(const std::string& path, const std::set<int64_t>& rates) {
  if (rates.size() == 1) return *rates.begin();
  refuse_rate(path, format("by the input sounds it could be {} or {} Hz", *rates.begin(), *rates.rbegin()));
}

}  // namespace

std::optional<int64_t> rate_flag(const Arguments& arguments) {
  if (arguments.has("--rate") && !names_a_sound(arguments.text("-o").value_or(""))) {
    throw InvalidArgument("--rate goes with -o FILE.wav, and resamples nothing");
  }
  return arguments.integer("--rate", 1, kHighestRate);
}

int64_t rate_of_like_sound(const std::string& path, const LongOutput& output, std::span<const InputSound> sounds) {
  const int64_t frames = frames_as_sound(output);
  if (sounds.empty()) refuse_unknown_rate(path);
  std::set<int64_t> rates;
  for (const InputSound& sound : sounds) {
    const double ratio = static_cast<double>(frames) / static_cast<double>(sound.frames);
    if (std::abs(ratio - 1) <= kMostTrimmed) rates.insert(sound.sample_rate);
  }
  if (!rates.empty()) return only_rate(path, rates);
  refuse_rate(path, format("the model makes {} samples of {} at {} Hz, so it may change the rate", frames,
                           sounds[0].frames, sounds[0].sample_rate));
}

std::optional<int64_t> rate_of_streamed_sound(const std::string& path, const StreamInfo& info,
                                              std::span<const InputSound> sounds) {
  std::set<int64_t> rates;
  for (const InputSound& sound : sounds) {
    const StreamPort& input = info.inputs[sound.input];
    if (!input.axis) continue;
    const int64_t scaled = checked_multiply(sound.sample_rate, info.outputs[0].frames);
    if (scaled % input.frames != 0 || scaled / input.frames > kHighestRate) {
      refuse_rate(path, format("the model makes {} samples of each {} at {} Hz, which is no rate of a WAV file",
                               info.outputs[0].frames, input.frames, sound.sample_rate));
    }
    rates.insert(scaled / input.frames);
  }
  return rates.empty() ? std::nullopt : std::optional(only_rate(path, rates));
}

void refuse_unknown_rate(const std::string& path) { refuse_rate(path, "no input is a sound"); }

}  // namespace brink::cli
