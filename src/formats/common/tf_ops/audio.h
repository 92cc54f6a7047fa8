#pragma once

#include "graph/builder.h"

// The front end of TensorFlow's speech models. TFLite has the same two as custom operators.
namespace brink::formats::tf_ops {

/// From sound [samples, channels] to [channels, frames, bins], under a Hann window that is padded to a power of two.
ValueId audio_spectrogram(Builder& b, ValueId sound, int64_t window, int64_t stride, bool squared);

struct MfccOptions {
  double lowest_hz;
  double highest_hz;
  int64_t bands;
  int64_t coefficients;
};
/// From a squared spectrogram to [channels, frames, coefficients]. The sample rate must be a constant.
ValueId mel_cepstrum(Builder& b, ValueId spectrogram, ValueId sample_rate, const MfccOptions& options);

}  // namespace brink::formats::tf_ops
