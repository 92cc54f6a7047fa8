#include <algorithm>

#include "base/errors.h"
#include "base/files/mapped_file.h"
#include "brink/devices.h"

namespace brink {
namespace {

std::string_view unquoted(std::string_view word) {
  const bool is_quoted = word.size() >= 2 && word.front() == word.back() && (word[0] == '"' || word[0] == '\'');
  return is_quoted ? word.substr(1, word.size() - 2) : word;
}

/// The device is the last word, so that a node's name may hold spaces and separators.
std::pair<std::string, std::string> parse_affinity_line(std::string_view line) {
  constexpr std::string_view kSeparators = "=:,;";
  if (line.ends_with(',') || line.ends_with(';')) line = trim(line.substr(0, line.size() - 1));
  const size_t last = line.find_last_of(" \t=:,;");
  if (last == std::string_view::npos) return {};
  std::string_view node = trim(line.substr(0, last + 1));
  if (!node.empty() && kSeparators.find(node.back()) != std::string_view::npos) node.remove_suffix(1);
  return {std::string(unquoted(trim(node))), std::string(unquoted(line.substr(last + 1)))};
}

}  // namespace

std::map<std::string, std::string> read_affinity(const std::string& path) {
  std::string text(MappedFile::open(path).bytes());
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) {
    throw InvalidArgument("{}: an affinity file is UTF-8 text, and this is not\n  hint: save it as UTF-8", path);
  }
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');

  std::map<std::string, std::string> affinity;
  size_t number = 0;
  for (const std::string& whole : split(text, '\n')) {
    ++number;
    const std::string_view line =
        trim(std::string_view(whole).substr(0, std::min(whole.find(" #"), whole.find("\t#"))));
    if (line.empty() || line.starts_with('#')) continue;
    const auto [node, device] = parse_affinity_line(line);
    if (node.empty() || device.empty()) {
      throw InvalidArgument("{}:{}: expected a node and a device, as in 'conv1 CPU', not '{}'", path, number,
                            line.substr(0, 200));
    }
    const std::string& kept = affinity.emplace(node, device).first->second;
    if (lower_case(kept) != lower_case(device)) {
      throw InvalidArgument("{}:{}: '{}' is put on {}, but an earlier line put it on {}", path, number, node, device,
                            kept);
    }
  }
  return affinity;
}

}  // namespace brink
