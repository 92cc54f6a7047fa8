#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace brink {

/// One of the two is empty.
struct JsonList {
  std::vector<std::int64_t> integers;
  std::vector<std::string> texts;
};

/// Both are empty unless `json` is a list of integers or of strings.
JsonList parse_list(std::string_view json);

}  // namespace brink
