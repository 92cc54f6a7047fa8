#pragma once

#include "compile/device_options.h"
#include "transform/quantize/quantizer.h"

namespace brink::dsp {

/// All that calibration gave the quantiser, under the source's names for the tensors and layers.
KeptCalibration keep_calibration(quantizer::Quantizer& quantizer, const quantizer::Widths& widths,
                                 const quantizer::Drifts& drifts, size_t samples);

// These throw InvalidArgument if `kept` lacks a tensor or layer of the graph.
quantizer::Statistics kept_statistics(const KeptCalibration& kept, const quantizer::Layers& layers);
/// Gives `quantizer` its ranges, and each layer that has a width the one that it had. Returns the drifts.
quantizer::Drifts restore_choices(const KeptCalibration& kept, quantizer::Quantizer& quantizer,
                                  quantizer::Widths& widths);

}  // namespace brink::dsp
