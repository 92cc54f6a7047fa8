#pragma once

#include <string>
#include <vector>

namespace brink::cli {

/// Reads cross_check_tool's file of device settings, a key and a value on each line, as a list of "KEY=VALUE".
std::vector<std::string> read_config_lines(const std::string& path);

}  // namespace brink::cli
