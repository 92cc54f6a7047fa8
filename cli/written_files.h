#pragma once

#include "command.h"

// The files that a command writes beside its result: pages, traces, graphs and dumps.
namespace brink::cli {

/// Throws if one of them would replace a file that another flag names, such as the model.
void refuse_overwriting(const Arguments& arguments);
/// Throws if one of them cannot be written, so that no long run ends in that.
void require_writable(const Arguments& arguments);

}  // namespace brink::cli
