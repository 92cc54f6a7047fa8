#pragma once

#include "calibration/checked_samples.h"
#include "compile/device.h"
#include "transform/quantize/quantizer.h"

namespace brink::calibration {

/// What a device throws if it has to calibrate and was given no samples.
class NeedsSamples : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

/// Runs the float graph on each sample, once.
quantizer::Statistics collect_statistics(const quantizer::Layers& layers, const CheckedSamples& samples, Device& host);

/// Measures how far rounding and clipping move the mean of what each product reads, for its bias to make up for.
/// Each iteration is a compilation and a pass; they end early once the outputs' error stops falling.
quantizer::Drifts measure_drifts(quantizer::Quantizer& quantizer, const quantizer::Widths& widths, int iterations,
                                 const CheckedSamples& samples, Device& host);

}  // namespace brink::calibration
