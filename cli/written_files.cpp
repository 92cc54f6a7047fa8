#include "written_files.h"

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "base/files/output_file.h"

namespace brink::cli {
namespace {

constexpr std::string_view kWritingFlags[] = {"--report", "--trace", "--exec_graph_path", "--dump_config", "--dump"};

bool takes_a_path(const Flag& flag) {
  const auto mentions = [&](std::string_view word) { return flag.value.find(word) != std::string_view::npos; };
  return mentions("FILE") || mentions("PATH") || mentions("DATA");
}

/// A value may be a path, or a list of them, and each may follow a name.
void note_paths_in(const std::string& value) {
  note_read(value);
  note_read(value.substr(value.find('=') + 1));
  for (const std::string& item : split(value, ',')) note_read(item.substr(item.find_last_of("=:") + 1));
}

std::string written_path(std::string_view flag, const std::string& value) {
  return flag == "--exec_graph_path" ? execution_graph_path(value) : value;
}

}  // namespace

std::string execution_graph_path(const std::string& value) {
  std::error_code error;
  if (!value.ends_with('/') && !std::filesystem::is_directory(value, error)) return value;
  return std::filesystem::path(value) / "exec_graph.xml";
}

void protect_files(const Command& command, const Arguments& arguments) {
  start_file_ledger();
  note_read("/dev/stdin");
  // Files are noted as they are opened, but that may be late in the work, or be done by a library.
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      const std::string_view name = flag.names.substr(0, flag.names.find(' '));
      const bool writes = name == "-o" || std::ranges::count(kWritingFlags, name) > 0;
      if (name.starts_with("--output_") || !takes_a_path(flag)) continue;  // convert works out its own target.
      for (const std::string& value : arguments.all(name)) {
        if (value != "-") writes ? claim_output(name, written_path(name, value)) : note_paths_in(value);
      }
    }
  }
}

void claim_model_files(const std::string& path) {
  claim_output("-o", path);
  const bool is_ir = lower_case(path).ends_with(".xml");
  claim_output("-o", is_ir ? path.substr(0, path.rfind('.')) + ".bin" : path + ".data");
}

void require_writable(const Arguments& arguments) {
  for (const std::string_view flag : kWritingFlags) {
    for (const std::string& value : arguments.all(flag)) {
      const std::string path = written_path(flag, value);
      // Opening a pipe twice would end its reader's input.
      std::error_code error;
      if (!std::filesystem::is_fifo(path, error)) const OutputFile never_committed(path);
    }
  }
}

}  // namespace brink::cli
