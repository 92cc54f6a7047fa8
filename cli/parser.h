#pragma once

#include "command.h"

namespace brink::cli {

/// Reads the words after the command's name. Returns nothing if they asked for the help or the version, now printed.
std::optional<Arguments> parse_arguments(const Command& command, std::span<const std::string> words);

void print_version();

}  // namespace brink::cli
