#pragma once

#include <string>

namespace brink {

/// Makes the folder and those above it, unless they exist. Throws IoError.
void make_folder(const std::string& path);

}  // namespace brink
