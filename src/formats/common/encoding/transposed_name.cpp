#include "formats/common/encoding/transposed_name.h"

namespace brink::formats {

std::vector<std::string> names_to_write(const Value& value) {
  constexpr size_t kDigits = 10;
  std::vector<std::string> plain;
  std::vector<std::string> transposed;
  for (const auto& [name, permutation] : value.names) {
    if (name.empty() || permutation.size() > kDigits) continue;
    std::string axes;
    for (const int64_t axis : inverse_permutation(permutation)) axes += std::to_string(axis);
    if (axes.empty()) {
      plain.push_back(name);
    } else {
      transposed.push_back(name + "@" + axes);
    }
  }
  return plain.empty() ? transposed : plain;
}

std::optional<SourceName> parse_transposed_name(std::string_view name) {
  const size_t sign = name.rfind('@');
  if (sign == std::string_view::npos) return std::nullopt;
  Ints axes;
  for (const char digit : name.substr(sign + 1)) axes.push_back(digit - '0');
  if (!is_permutation(axes) || is_identity_permutation(axes)) return std::nullopt;
  return SourceName{std::string(name.substr(0, sign)), inverse_permutation(axes)};
}

}  // namespace brink::formats
