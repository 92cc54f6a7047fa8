#include "offload/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "base/errors.h"
#include "base/limits.h"
#include "base/threads/cancellation.h"

namespace brink::offload {
namespace {

constexpr int kChannel = 3;
constexpr int kLifeline = 4;

[[noreturn]] void throw_system_error(int number) { throw IoError("{}", std::generic_category().message(number)); }

void require_success(int64_t result) {
  if (result < 0) throw_system_error(errno);
}

Descriptor file_holding(std::string_view text) {
  Descriptor file(memfd_create("brink-offload", MFD_CLOEXEC));
  for (size_t done = 0; done < text.size();) {
    const ssize_t count = pwrite(file.number(), text.data() + done, text.size() - done, static_cast<off_t>(done));
    require_success(count);
    done += count;
  }
  return file;
}

/// `files` become the child's descriptors from 0 on. It leads a process group, so that one signal reaches all of it.
pid_t spawn(const std::vector<std::string>& command, std::initializer_list<const Descriptor*> files) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int number = 0;
  for (const Descriptor* file : files) posix_spawn_file_actions_adddup2(&actions, file->number(), number++);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_system_error(error);
  return child;
}

}  // namespace

Descriptor::Descriptor(int opened) {
  require_success(opened);
  number_ = fcntl(opened, F_DUPFD_CLOEXEC, kLifeline + 1);
  const int error = errno;
  close(opened);
  if (number_ < 0) throw_system_error(error);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Process::Process(const std::vector<std::string>& command, std::string_view standard_input)
    : parent_(getpid()), log_(file_holding({})) {
  fcntl(log_.number(), F_SETFL, O_APPEND);
  int ends[2];
  require_success(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
  channel_ = Descriptor(ends[0]);
  const Descriptor far_channel(ends[1]);
  require_success(pipe2(ends, O_CLOEXEC));
  const Descriptor far_lifeline(ends[0]);
  lifeline_ = Descriptor(ends[1]);
  const Descriptor input = file_holding(standard_input);

  static_assert(kChannel == 3 && kLifeline == 4);
  child_ = spawn(command, {&input, &log_, &log_, &far_channel, &far_lifeline});

  // Nothing is ever written to the lifeline. When our end closes, the kernel kills the child's group, even if brink was
  // killed and the child is stuck. PR_SET_PDEATHSIG would do so as soon as the thread that is here ended.
  fcntl(far_lifeline.number(), F_SETOWN, -child_);
  fcntl(far_lifeline.number(), F_SETSIG, SIGKILL);
  fcntl(far_lifeline.number(), F_SETFL, O_ASYNC);
}

Process::~Process() {
  if (is_ours()) stop();
}

bool Process::is_ours() const { return getpid() == parent_; }

std::string Process::stop() {
  if (child_ == 0) return "has ended";
  kill(-child_, SIGKILL);
  int status = 0;
  pid_t ended = 0;
  do {
    ended = waitpid(child_, &status, 0);
  } while (ended < 0 && errno == EINTR);
  child_ = 0;
  if (ended < 0) return "has ended";  // The program that brink is part of collects its children itself.
  if (WIFEXITED(status)) return format("exited with status {}", WEXITSTATUS(status));
  return format("was ended by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

bool Process::wait_for(short event) const {
  // Cancelling costs a restart of the framework, so a piece gets this many milliseconds to finish first.
  constexpr int64_t kLongestWait = 1000;
  pollfd wanted{channel_.number(), event, 0};
  while (Clock::now() < deadline_) {
    const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
    if (poll(&wanted, 1, static_cast<int>(std::clamp<int64_t>(left, 0, kLongestWait))) > 0) return true;
    throw_if_cancelled();
  }
  return false;
}

bool Process::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::send(channel_.number(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if ((errno != EAGAIN && errno != EINTR) || !wait_for(POLLOUT)) {
      return false;
    }
  }
  return true;
}

bool Process::receive(void* target, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count = recv(channel_.number(), static_cast<char*>(target) + done, size - done, MSG_DONTWAIT);
    if (count > 0) {
      done += count;
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR) || !wait_for(POLLIN)) {
      return false;
    }
  }
  return true;
}

std::vector<std::string> Process::receive_fields() const {
  std::uint64_t count = 0;
  if (!receive(&count, sizeof count) || count > limits::kNodes) return {};
  std::vector<std::uint64_t> sizes(count);
  if (!receive(sizes.data(), count * sizeof count)) return {};
  std::vector<std::string> fields;
  for (const std::uint64_t size : sizes) {
    if (size > limits::kTensorBytes || !receive(fields.emplace_back(size, '\0').data(), size)) return {};
  }
  return fields;
}

Process::Answer Process::exchange(std::span<const std::string_view> request, double timeout_seconds) {
  constexpr double kYear = 365.0 * 24 * 3600;
  const std::chrono::duration<double> timeout(std::min(timeout_seconds, kYear));
  deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
  if (has_answered_) require_success(ftruncate(log_.number(), 0));

  std::vector<std::uint64_t> header{request.size()};
  for (const std::string_view field : request) header.push_back(field.size());
  const bool sent = send({reinterpret_cast<const char*>(header.data()), header.size() * sizeof header[0]}) &&
                    std::all_of(request.begin(), request.end(), [this](std::string_view field) { return send(field); });
  Answer answer{sent ? receive_fields() : std::vector<std::string>{}};
  has_answered_ = true;
  if (!answer.fields.empty()) return answer;

  // A child that is on its way out closes the channel first, and gets a moment to finish its own story.
  answer.timed_out = Clock::now() >= deadline_;
  constexpr int kGraceSteps = 200;
  for (int step = 0; step < kGraceSteps && !answer.timed_out; ++step) {
    siginfo_t info{};
    if (waitid(P_PID, child_, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid != 0) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  answer.fate = stop();
  return answer;
}

std::string Process::last_words() const {
  constexpr off_t kMostBytes = 2000;
  constexpr size_t kMostLines = 6;
  struct stat status{};
  if (fstat(log_.number(), &status) < 0) return {};
  std::string text(std::min(status.st_size, kMostBytes), '\0');
  text.resize(std::max<ssize_t>(0, pread(log_.number(), text.data(), text.size(), status.st_size - std::ssize(text))));
  std::vector<std::string> lines = split(text, '\n');
  std::erase_if(lines, [](const std::string& line) { return trim(line).empty(); });
  std::string words;
  for (size_t i = lines.size() - std::min(lines.size(), kMostLines); i < lines.size(); ++i)
    words += "\n  | " + lines[i];
  return words;
}

}  // namespace brink::offload
