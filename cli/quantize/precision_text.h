#pragma once

#include "base/json/json.h"
#include "brink/precision.h"
#include "brink/quantize_weights.h"
#include "command.h"

// How `inspect` and `quantize` show the precision report.
namespace brink::cli {

inline constexpr Flag kPrecisionPageFlag{"--report", "FILE.html", "Also write the precision report as a page"};

/// `layers`, `conversions`, `output_errors`, `samples` and `has_run`.
Json::Members precision_json(const PrecisionReport& report);
void print_precision(const PrecisionReport& report);
/// Does nothing without kPrecisionPageFlag.
void save_precision_page(const PrecisionReport& report, const Arguments& arguments);

/// The same for a model whose weights alone were rounded.
Json::Members weights_json(const QuantizeWeightsResult& result);
void print_weights(const QuantizeWeightsResult& result);

}  // namespace brink::cli
