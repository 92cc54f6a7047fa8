#include "base/files/steady_reading.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <utility>

#include "base/errors.h"
#include "base/pages.h"

namespace brink {
namespace {

thread_local SteadyReading* current_reading = nullptr;
thread_local FileCapture* current_capture = nullptr;

// SIGBUS is brink's only while some thread is reading.
std::mutex readings_mutex;
int readings_under_way = 0;
struct sigaction programs_bus_action;

/// Nothing unless it is a regular file.
std::optional<FileVersion> version_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return FileVersion{static_cast<std::int64_t>(status.st_dev), static_cast<std::int64_t>(status.st_ino), status.st_size,
                     nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

void pass_on_bus_error(int number, siginfo_t* info, void* context) {
  const struct sigaction& action = programs_bus_action;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    sigaction(number, &action, nullptr);
    raise(number);
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(number, info, context);
  } else {
    action.sa_handler(number);
  }
}

}  // namespace

FileCapture::FileCapture(size_t copy_limit, size_t memory_limit)
    : copy_limit_bytes(copy_limit), memory_limit_bytes(memory_limit), outer_(std::exchange(current_capture, this)) {}

FileCapture::~FileCapture() { current_capture = outer_; }

SteadyReading::SteadyReading(Files files) : files_(std::move(files)), outer_(std::exchange(current_reading, this)) {
  const std::lock_guard lock(readings_mutex);
  if (readings_under_way++ > 0) return;
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, &programs_bus_action);
}

SteadyReading::~SteadyReading() {
  current_reading = outer_;
  const std::lock_guard lock(readings_mutex);
  if (--readings_under_way > 0) return;
  struct sigaction meanwhile{};
  sigaction(SIGBUS, &programs_bus_action, &meanwhile);
  if (meanwhile.sa_sigaction != on_bus_error) sigaction(SIGBUS, &meanwhile, nullptr);
}

SteadyReading* SteadyReading::current() { return current_reading; }

void SteadyReading::on_bus_error(int number, siginfo_t* info, void* context) {
  if (SteadyReading* reading = current_reading; reading != nullptr && info->si_code > 0) {
    for (const auto& [path, file] : reading->files_) {
      const std::string_view bytes = file.content.bytes();
      const auto offset =
          reinterpret_cast<std::uintptr_t>(info->si_addr) - reinterpret_cast<std::uintptr_t>(bytes.data());
      if (!file.content.is_mapped() || offset >= bytes.size()) continue;
      reading->faulted_ = &file;
      constexpr int kZeros = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
      if (mmap(const_cast<char*>(bytes.data()), bytes.size(), PROT_READ, kZeros, -1, 0) != MAP_FAILED) return;
    }
  }
  pass_on_bus_error(number, info, context);
}

std::optional<MappedFile> SteadyReading::copy_on_disk(const MappedFile& file) {
  const char* chosen = std::getenv("TMPDIR");
  const char* folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";  // /tmp is often memory.
  const int source = ::open(file.path().c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  const int target = ::open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  const auto close_both = [&](const void*) {
    close(source);
    close(target);
  };
  const std::unique_ptr<const void, decltype(close_both)> closer(&file, close_both);
  if (sendfile(target, source, nullptr, file.bytes().size()) != std::ssize(file.bytes())) return std::nullopt;
  try {
    MappedFile copy = MappedFile::map(format("/proc/self/fd/{}", target));
    copy.path_ = file.path();
    return copy;
  } catch (const Error&) {
    return std::nullopt;
  }
}

MappedFile SteadyReading::open(const std::string& path) {
  if (const auto known = files_.find(path); known != files_.end()) return known->second.content;
  std::error_code ignored;
  File opened{.place = std::filesystem::absolute(path, ignored), .version = version_of(path)};
  opened.content = MappedFile::map(path);
  has_pipe_ |= !opened.version && !opened.content.is_mapped();
  // A file that came between the two looks at the path has no version to be trusted.
  if (!opened.version && opened.content.is_mapped()) opened.version = FileVersion{};
  File& file = files_.emplace(path, std::move(opened)).first->second;
  file.is_copy = !file.content.is_mapped();
  const size_t size = file.content.bytes().size();
  if (!file.is_copy && current_capture != nullptr && size <= current_capture->copy_limit_bytes) {
    const auto on_disk = size > current_capture->memory_limit_bytes ? copy_on_disk(file.content) : std::nullopt;
    file.content = on_disk ? *on_disk : MappedFile::from_memory(std::string(file.content.bytes()), path);
    file.is_copy = true;
  }
  return file.content;
}

std::optional<std::string> SteadyReading::changed_file() const {
  for (const auto& [path, file] : files_) {
    if (&file == faulted_ || (file.version && file.version != version_of(file.place))) return path;
  }
  return std::nullopt;
}

SteadyReading::Files SteadyReading::run(const Files& earlier, const std::function<void()>& read) {
  constexpr int kAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    SteadyReading reading(earlier);
    if (const auto path = reading.changed_file()) {
      throw IoError("{}: the file has changed since the model was read\n  hint: read the model again", *path);
    }
    std::exception_ptr failure;
    try {
      read();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    if (const auto path = reading.changed_file()) {
      if (attempt < kAttempts && earlier.empty() && !reading.has_pipe_) continue;
      throw IoError(
          "{}: the file changed while it was read, or its disk failed\n  hint: try again once it is completely written",
          *path);
    }
    if (failure) std::rethrow_exception(failure);
    for (auto& [path, file] : reading.files_) {
      if (file.content.is_mapped()) drop_pages(file.content.bytes());
      if (file.is_copy) file.version.reset();
    }
    if (current_capture != nullptr) current_capture->files = reading.files_;
    return std::move(reading.files_);
  }
}

}  // namespace brink
