#pragma once

#include <string_view>

#include "data/disk_file.h"
#include "data/fitting.h"
#include "data/long_tensors.h"

namespace brink::cli {

/// As the symbol of an open size, these tell a sound where to run: along the time axis of a stream, or from step to
/// step of a model with state.
inline constexpr const char* kTimeSymbol = "time";
inline constexpr const char* kStepsSymbol = "steps";

/// A sound made into an input, which is decoded as it is read.
struct FittedSound {
  LongInput samples;
  /// What is done to it, for the user.
  std::string account;
  std::int64_t sample_rate = 0;
  /// With any padding.
  std::int64_t frames = 0;
};

inline constexpr std::size_t kWavMagicBytes = 12;
bool is_wav(std::string_view bytes);
/// The samples along the input's time axis, from -1 to 1, or at full scale for an input of i16. A sound that is too
/// long or too loud for the input is refused.
FittedSound open_wav(const DiskFile& file, const TensorInfo& input, const Habits& habits);
Fitted read_wav(std::string_view bytes, const TensorInfo& input, const Habits& habits);

/// Time runs along the longest axis unless the output says where, and at most one other has channels. Throws if the
/// output is no sound.
std::int64_t frames_as_sound(const LongOutput& output);
/// As 16-bit PCM, or as floats where that would clip.
void write_wav(const std::string& path, const LongOutput& output, std::int64_t sample_rate);

}  // namespace brink::cli
