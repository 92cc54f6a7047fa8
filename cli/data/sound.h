#pragma once

#include <string_view>

#include "data/fitting.h"

namespace brink::cli {

bool is_wav(std::string_view bytes);
/// The samples along the input's time axis, from -1 to 1, or at full scale for an input of i16.
Fitted read_wav(std::string_view bytes, const TensorInfo& input, const Habits& habits);
/// A 16-bit WAV file of a tensor whose longest axis is time, and which has at most one other axis, of channels.
std::string wav_file(const Tensor& tensor, std::int64_t sample_rate);

}  // namespace brink::cli
