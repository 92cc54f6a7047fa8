#pragma once

#include <string_view>

namespace brink::gpu {

/// The text of a file of this folder, such as "map.cl". The build embeds them. Empty if there is none.
std::string_view kernel_source(std::string_view name);

}  // namespace brink::gpu
