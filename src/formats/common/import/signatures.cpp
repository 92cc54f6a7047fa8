#include "formats/common/import/signatures.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::formats {

size_t find_signature(std::span<const std::string> names, const std::string& wanted) {
  if (const auto found = std::ranges::find(names, wanted); found != names.end()) return found - names.begin();
  if (names.empty()) throw InvalidArgument("the model has no signatures\n  hint: leave {} out", Remedy::signature);
  throw InvalidArgument("the model has no signature '{}', but {}\n  hint: choose one, as in {}", wanted,
                        quoted_list(names), Remedy{Remedy::signature, {names.front()}});
}

std::string output_name(std::string key, std::span<const std::string> taken) {
  while (std::ranges::find(taken, key) != taken.end()) key += "_out";
  return key;
}

}  // namespace brink::formats
