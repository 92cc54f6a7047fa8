#pragma once

#include "calibration/checked_samples.h"
#include "compile/device.h"
#include "transform/quantize/quantizer.h"

namespace brink::calibration {

/// The arguments of quantizer::worthwhile_widths().
struct BitPlan {
  int bits = 8;
  std::map<size_t, int> chosen;
};

struct TargetOutcome {
  BitPlan plan;
  bool is_reached = false;
  /// The models that were compiled and run.
  int trials = 0;
};

/// Widens a few layers to 16 bits so that every output reaches the target on the samples. If all at 16 bits fall short,
/// a few of those go to float; if no product would be left in integers, all are at 16 bits and the target is missed.
/// The layers that `start` has chosen stay as they are.
TargetOutcome reach_target(quantizer::Quantizer& quantizer, const BitPlan& start, double snr_db,
                           const CheckedSamples& samples, Device& host, const Progress& progress);

/// Widens the layers that cause the most noise for their work, while the whole stays within `factor` times its work at
/// 8 bits. A layer that reads or has 16 bits counts twice.
quantizer::Widths widened_within(quantizer::Quantizer& quantizer, const quantizer::Widths& widths, double factor,
                                 const CheckedSamples& samples, Device& host);

}  // namespace brink::calibration
