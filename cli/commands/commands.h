#pragma once

#include "command.h"

namespace brink::cli {

Command run_command();
Command inspect_command();
Command convert_command();
Command bench_command();
Command check_command();
Command stream_command();
Command quantize_command();
Command new_op_command();
Command devices_command();

/// In the order of the help.
inline std::vector<Command> all_commands() {
  return {run_command(),    inspect_command(),  convert_command(), bench_command(),  check_command(),
          stream_command(), quantize_command(), new_op_command(),  devices_command()};
}

}  // namespace brink::cli
