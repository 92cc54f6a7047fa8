#pragma once

#include "brink/precision.h"
#include "calibration/checked_samples.h"

namespace brink::precision {

/// precision_report() of `graph`, which stands for `original`: declared types and float values are the original's.
PrecisionReport measure(const Graph& graph, const Graph& original, std::string_view device,
                        const CompileOptions& options, const Samples& samples, const calibration::Progress& progress);

}  // namespace brink::precision
