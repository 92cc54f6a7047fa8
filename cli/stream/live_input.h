#pragma once

#include <cstddef>
#include <span>

// The standard input, and the end of a live recording.
namespace brink::cli {

/// From now on Ctrl-C, SIGTERM and SIGHUP end the standard input, and not the process. One that is ignored stays so.
void end_input_on_signals();
bool was_interrupted();
/// Fills the buffer unless the input ends first, and returns how many bytes it got. After a signal, the input ends with
/// the bytes that had been sent by then.
std::size_t read_standard_input(std::span<std::byte> buffer);

}  // namespace brink::cli
