#pragma once

#include "brink/stream_info.h"
#include "command.h"
#include "data/inputs.h"

// The rate of an output that is written as a sound. A model does not state it.
namespace brink::cli {

inline constexpr Flag kRateFlag{"--rate", "HZ", "The sample rate of -o FILE.wav, where no input sound settles it"};
/// For samples from a pipe, where a refusal would cost a live recording.
inline constexpr std::int64_t kRateOfRawSound = 16000;

std::optional<std::int64_t> rate_flag(const Arguments& arguments);
/// That of the input sounds that are about as long as the output. Throws unless there is just one such rate.
std::int64_t rate_of_like_sound(const std::string& path, const LongOutput& output, std::span<const InputSound> sounds);
/// The rate at which the first output keeps pace with the sounds that stream, if any do. Throws unless it is whole.
std::optional<std::int64_t> rate_of_streamed_sound(const std::string& path, const StreamInfo& info,
                                                   std::span<const InputSound> sounds);
[[noreturn]] void refuse_unknown_rate(const std::string& path);

}  // namespace brink::cli
