#pragma once

#include "brink/stream.h"
#include "command.h"

namespace brink::cli {

/// --stream (or --axis), --chunk and --window.
FlagGroup stream_flags();
/// Nothing if no time axis is named.
std::optional<StreamOptions> stream_options(const Arguments& arguments);
/// The streaming form if the flags ask for it, and else the model itself. Warns of what the form assumes.
Model streaming_form(Model model, const Arguments& arguments);
/// As "delay of 'y': 3 frames".
std::vector<std::string> describe_delays(const StreamInfo& info);

}  // namespace brink::cli
