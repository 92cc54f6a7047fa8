#include "stream/live_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>

#include "base/errors.h"

namespace brink::cli {
namespace {

std::atomic<bool> has_signal = false;
/// A signal may land on any thread, so it wakes the reading one through a pipe.
std::array<int, 2> wake_up{-1, -1};
/// What is left of the bytes that had been sent when the signal came.
std::optional<size_t> backlog;

void note_signal(int) {
  const int before = errno;
  if (!has_signal.exchange(true)) {
    [[maybe_unused]] const ssize_t written = write(wake_up[1], "", 1);
  }
  errno = before;
}

size_t bytes_in_pipe() {
  int count = 0;
  const bool is_file = lseek(STDIN_FILENO, 0, SEEK_CUR) >= 0;
  return is_file || ioctl(STDIN_FILENO, FIONREAD, &count) != 0 ? 0 : static_cast<size_t>(count);
}

/// Waits for input or a signal, and returns how many of the wanted bytes may be read.
size_t await_bytes(size_t wanted) {
  std::array<pollfd, 2> watched{{{STDIN_FILENO, POLLIN, 0}, {wake_up[0], POLLIN, 0}}};
  while (wake_up[0] >= 0 && !has_signal && poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) continue;
  if (has_signal && !backlog) backlog = bytes_in_pipe();
  return std::min(wanted, backlog.value_or(wanted));
}

}  // namespace

void end_input_on_signals() {
  if (pipe2(wake_up.data(), O_CLOEXEC) != 0) throw IoError("signals cannot be awaited: {}", std::strerror(errno));
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, note_signal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

bool was_interrupted() { return has_signal; }

size_t read_standard_input(std::span<std::byte> buffer) {
  size_t done = 0;
  while (done < buffer.size()) {
    const size_t allowed = await_bytes(buffer.size() - done);
    const ssize_t count = allowed == 0 ? 0 : read(STDIN_FILENO, buffer.data() + done, allowed);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw IoError("the standard input cannot be read: {}", std::strerror(errno));
    done += static_cast<size_t>(count);
    if (backlog) *backlog -= static_cast<size_t>(count);
  }
  return done;
}

}  // namespace brink::cli
