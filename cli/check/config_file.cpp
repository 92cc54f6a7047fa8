#include "check/config_file.h"

#include <algorithm>

#include "base/errors.h"
#include "base/files/mapped_file.h"

namespace brink::cli {

std::vector<std::string> read_config_lines(const std::string& path) {
  std::string text(MappedFile::open(path).bytes());
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) {
    throw InvalidArgument("{}: a file of settings is UTF-8 text, and this is not\n  hint: save it as UTF-8", path);
  }
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');

  std::vector<std::string> settings;
  size_t number = 0;
  for (const std::string& whole : split(text, '\n')) {
    ++number;
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view key = line.substr(0, line.find_first_of(" \t="));
    std::string_view value = trim(line.substr(key.size()));
    if (value.starts_with('=')) value = trim(value.substr(1));
    if (key.empty() || value.empty()) {
      throw InvalidArgument("{}:{}: expected a key and a value, not '{}'", path, number, line.substr(0, 200));
    }
    if (lower_case(key) != "perf_count") settings.push_back(format("{}={}", key, value));  // -ni counts.
  }
  return settings;
}

}  // namespace brink::cli
