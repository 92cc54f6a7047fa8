#pragma once

#include "base/json/json.h"
#include "brink/check.h"

namespace brink::cli {

Json findings_json(const CheckResult& result);
/// A table of the layers, and the verdict.
void print_findings(const CheckResult& result);
/// The same with a block for each layer, under cross_check_tool's labels.
void print_statistics(const CheckResult& result);

}  // namespace brink::cli
