#pragma once

#include "base/json/json.h"
#include "brink/model.h"
#include "command.h"

namespace brink::cli {

/// Part of model_flags().
std::vector<Flag> offload_flags();
OffloadOptions offload_options(const Arguments& arguments);

Json offloaded_json(const Model& model);
/// Prints nothing for a model without pieces.
void print_offloaded(const Model& model);

}  // namespace brink::cli
