#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>

// Pipes, and the end of a live recording.
namespace brink::cli {

/// Once a LiveInput is read, Ctrl-C, SIGTERM and SIGHUP end the input, and not the process. A second signal drops the
/// backlog, and a third ends the process. One that is ignored stays so.
void end_input_on_signals();
bool was_interrupted();
bool is_backlog_dropped();

class LiveInput {
 public:
  LiveInput(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  /// Fills the buffer unless the input ends first, and returns how many bytes it got. After a signal, the input ends
  /// with the bytes that had been sent by then.
  std::size_t read(std::span<std::byte> buffer);

 private:
  std::size_t await_bytes(std::size_t wanted);

  int descriptor_;
  std::string name_;
  /// What is left of the bytes that had been sent when the signal came.
  std::optional<std::size_t> backlog_;
};

}  // namespace brink::cli
