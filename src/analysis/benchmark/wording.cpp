#include "analysis/benchmark/wording.h"

#include <algorithm>
#include <cctype>

#include "base/errors.h"

namespace brink {

std::string topology_of(const Benchmark& result) {
  const std::string file = result.model.substr(result.model.rfind('/') + 1);
  return file.substr(0, file.rfind('.'));
}

std::string openvino_precision(ElementType type) {
  std::string name = to_string(type);
  if (name.starts_with('f')) name.insert(1, "p");
  std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::toupper(c); });
  return name;
}

void require_counters(const Benchmark& result, std::string_view what) {
  if (!result.counters_by_request.empty()) return;
  throw InvalidArgument("{} needs counters\n  hint: compile with {}", what, Remedy::counters);
}

}  // namespace brink
