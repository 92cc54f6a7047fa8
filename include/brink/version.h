#pragma once

#include <string_view>

namespace brink {

/// The library's version, as "MAJOR.MINOR.PATCH".
std::string_view version();

}  // namespace brink
