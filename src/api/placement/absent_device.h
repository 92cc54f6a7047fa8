#pragma once

#include <span>
#include <string>
#include <string_view>

namespace brink {

/// Throws for a name that is not among `devices`. If another toolkit has a device of that name, it says what to use.
[[noreturn]] void refuse_device(std::string_view name, std::span<const std::string> devices);

}  // namespace brink
