#include "data/live_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>

#include "base/errors.h"

namespace brink::cli {
namespace {

/// `timeout`, and a terminal that closes, send one signal twice.
constexpr std::chrono::milliseconds kSignalEcho(50);

bool heeds_signals = false;
std::atomic<int> signal_count = 0;
std::atomic<std::chrono::steady_clock::time_point> latest_signal;
/// A signal may land on any thread, so it wakes the reading one through a pipe.
std::array<int, 2> wake_up{-1, -1};

void note_signal(int number) {
  const int before = errno;
  const auto now = std::chrono::steady_clock::now();
  if (now - latest_signal.load() < kSignalEcho) return;
  latest_signal = now;
  if (++signal_count > 2) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  [[maybe_unused]] const ssize_t written = write(wake_up[1], "", 1);
  errno = before;
}

void catch_signals() {
  if (pipe2(wake_up.data(), O_CLOEXEC) != 0) throw IoError("signals cannot be awaited: {}", std::strerror(errno));
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, note_signal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

size_t bytes_in_pipe(int descriptor) {
  int count = 0;
  const bool is_file = lseek(descriptor, 0, SEEK_CUR) >= 0;
  return is_file || ioctl(descriptor, FIONREAD, &count) != 0 ? 0 : static_cast<size_t>(count);
}

}  // namespace

void end_input_on_signals() { heeds_signals = true; }
bool was_interrupted() { return signal_count > 0; }
bool is_backlog_dropped() { return signal_count > 1; }

/// Waits for input or a signal, and returns how many of the wanted bytes may be read.
size_t LiveInput::await_bytes(size_t wanted) {
  if (!heeds_signals) return wanted;
  if (wake_up[0] < 0) catch_signals();
  std::array<pollfd, 2> watched{{{descriptor_, POLLIN, 0}, {wake_up[0], POLLIN, 0}}};
  while (!was_interrupted() && poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) continue;
  if (was_interrupted() && !backlog_) backlog_ = bytes_in_pipe(descriptor_);
  return is_backlog_dropped() ? 0 : std::min(wanted, backlog_.value_or(wanted));
}

size_t LiveInput::read(std::span<std::byte> buffer) {
  size_t done = 0;
  while (done < buffer.size()) {
    const size_t allowed = await_bytes(buffer.size() - done);
    const ssize_t count = allowed == 0 ? 0 : ::read(descriptor_, buffer.data() + done, allowed);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw IoError("{} cannot be read: {}", name_, std::strerror(errno));
    done += static_cast<size_t>(count);
    if (backlog_) *backlog_ -= static_cast<size_t>(count);
  }
  return done;
}

}  // namespace brink::cli
