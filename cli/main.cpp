#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/remedies.h"
#include "brink/devices.h"
#include "commands/commands.h"
#include "console.h"
#include "parser.h"
#include "written_files.h"

namespace brink::cli {
namespace {

void print_overview(const std::vector<Command>& commands) {
  print("brink converts and runs ONNX, TensorFlow, TFLite and OpenVINO IR models.\n");
  print("Usage: brink COMMAND [MODEL] [FLAGS]\n\nCommands:");
  std::vector<std::vector<std::string>> rows;
  for (const Command& command : commands) rows.push_back({std::string(command.name), std::string(command.summary)});
  print_table(rows);
  print("\nExamples:");
  for (const Command& command : commands) print("  {}", command.examples.front());
  print("\n`brink COMMAND --help` lists a command's flags, and `brink --version` shows the version.");
}

const Command& find_command(const std::vector<Command>& commands, const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.emplace_back(command.name);
  }
  throw InvalidArgument("{}: expected one of {}\n  hint: see brink --help",
                        name.empty() ? "no command is given" : "'" + name + "' is not a command", join(names, ", "));
}

ExitStatus dispatch(std::vector<std::string> words, const char*& error_prefix) {
  const std::vector<Command> commands = all_commands();
  if (words.empty()) words.emplace_back();
  if (words[0] == "--version" || words[0] == "-version") {
    print_version();
    return kDone;
  }
  if (words[0] == "--help" || words[0] == "-help" || words[0] == "-h" || words[0] == "help") {
    if (words.size() == 1) {
      print_overview(commands);
      return kDone;
    }
    words = {words[1], "--help"};
  }
  const Command& command = find_command(commands, words[0]);
  if (command.imitates_model_optimizer) error_prefix = "[ ERROR ] ";
  const auto arguments = parse_arguments(command, std::span(words).subspan(1));
  if (!arguments) return kDone;
  protect_files(command, *arguments);
  for (const std::string& path : arguments->all("--plugin")) load_device_plugin(path);
  return command.run(*arguments);
}

}  // namespace
}  // namespace brink::cli

int main(int argc, char** argv) {
  brink::set_front_end(brink::FrontEnd::tool);
  const char* error_prefix = "brink: ";
  try {
    const auto status = brink::cli::dispatch({argv + std::min(argc, 1), argv + argc}, error_prefix);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw brink::IoError("the standard output cannot be written: {}", std::strerror(errno));
    }
    return status;
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "%sout of memory\n  hint: check the sizes of the inputs\n", error_prefix);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    brink::cli::write_remark(error_prefix + std::string(error.what()));
  }
  return brink::cli::kRefused;
}
