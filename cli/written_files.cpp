#include "written_files.h"

#include <filesystem>

#include "base/errors.h"
#include "base/output_file.h"

namespace brink::cli {
namespace {

constexpr std::string_view kWritingFlags[] = {"--report", "--trace", "--exec_graph_path", "--dump_config", "--dump"};

/// Every path that a flag's value may stand for: itself, the items of a list, and what follows a name.
std::vector<std::filesystem::path> paths_named_by(const std::string& value) {
  std::vector<std::filesystem::path> paths{value};
  for (const std::string& item : split(value, ',')) paths.emplace_back(item.substr(item.find_last_of("=:") + 1));
  if (lower_case(value).ends_with(".xml")) paths.push_back(std::filesystem::path(value).replace_extension(".bin"));
  return paths;
}

bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code error;
  return std::filesystem::is_regular_file(a, error) && std::filesystem::equivalent(a, b, error);
}

void refuse_overwriting(std::string_view flag, const std::string& path, std::string_view other,
                        const std::string& value) {
  if (other == flag || (flag == "--dump_config" && other == "--load_config")) return;
  for (const std::filesystem::path& named : paths_named_by(value)) {
    if (!is_same_file(path, named)) continue;
    throw InvalidArgument("{}: {} is {}\n  hint: name another file", flag, path,
                          other == "--model" ? "the model itself" : format("in use by {}", other));
  }
}

}  // namespace

void refuse_overwriting(const Arguments& arguments) {
  for (const std::string_view flag : kWritingFlags) {
    for (const std::string& path : arguments.all(flag)) {
      for (const auto& [other, values] : arguments.values()) {
        for (const std::string& value : values) refuse_overwriting(flag, path, other, value);
      }
    }
  }
}

void require_writable(const Arguments& arguments) {
  for (const std::string_view flag : kWritingFlags) {
    for (const std::string& path : arguments.all(flag)) {
      // Opening a pipe twice would end its reader's input.
      std::error_code error;
      if (!std::filesystem::is_fifo(path, error)) const OutputFile never_committed(path);
    }
  }
}

}  // namespace brink::cli
