#pragma once

#include "brink/check.h"

namespace brink::cli {

Dump read_dump(const std::string& path);
void write_dump(const std::string& path, const Dump& dump);

}  // namespace brink::cli
