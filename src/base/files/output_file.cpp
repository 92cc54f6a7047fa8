#include "base/files/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <tuple>
#include <utility>

#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "base/files/links.h"

namespace brink {
namespace {

std::string link_to(int descriptor) { return format("/proc/self/fd/{}", descriptor); }

/// A file without a name in the folder of `path`, so that a process that is killed leaves nothing behind. Null where
/// the system could not make one, or name it later.
std::FILE* open_unnamed(const std::string& path) {
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  std::FILE* stream = access(link_to(descriptor).c_str(), F_OK) == 0 ? fdopen(descriptor, "wb") : nullptr;
  if (stream == nullptr) close(descriptor);
  return stream;
}

bool ensure_named(int descriptor, const std::string& name) {
  struct stat status{};
  struct stat named{};
  const bool both = fstat(descriptor, &status) == 0 && stat(name.c_str(), &named) == 0;
  if (both && status.st_ino == named.st_ino) return true;
  unlink(name.c_str());  // An earlier process with this id may have left it.
  return linkat(AT_FDCWD, link_to(descriptor).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

/// As far as this user and this file system allow.
void copy_access_rights(const std::string& from, const struct stat& status, int descriptor) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  if (fchown(descriptor, status.st_uid, status.st_gid) != 0) std::ignore = fchown(descriptor, -1, status.st_gid);
  fchmod(descriptor, status.st_mode & ACCESSPERMS);
  std::array<char, 4096> list;
  const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size());
  if (size > 0) fsetxattr(descriptor, kAccessList, list.data(), static_cast<size_t>(size), 0);
}

/// Makes Ctrl-C and the like wait while it lives.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  static std::atomic<unsigned> serial;
  require_unread(path_);
  struct stat status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) fail();
  target_ = link_target(path_);
  // /dev/stdout and its like stand for a file that somebody has open, and would not see a new one.
  if ((exists && !S_ISREG(status.st_mode)) || target_.starts_with("/proc/")) {
    stream_ = std::fopen(path_.c_str(), "wbe");
    if (stream_ == nullptr) fail();
    return;
  }
  temporary_ = format("{}.{}-{}.partial", target_, getpid(), serial++);
  stream_ = open_unnamed(target_);
  if (stream_ == nullptr) stream_ = std::fopen(temporary_.c_str(), "wbe");
  if (stream_ == nullptr) fail();
  if (exists) copy_access_rights(target_, status, fileno(stream_));
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) fail();
  size_ += bytes.size();
}

void OutputFile::write(const Tensor& tensor) {
  write({reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes()});
}

void OutputFile::finish() {
  if (stream_ == nullptr) return;
  if (std::fflush(stream_) != 0 || (!temporary_.empty() && fsync(fileno(stream_)) != 0)) fail();
  if (!temporary_.empty() && !ensure_named(fileno(stream_), temporary_)) fail();
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail();
}

void OutputFile::commit() {
  finish();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0) fail();
  temporary_.clear();
}

void commit_together(OutputFile& weights, OutputFile& model) {
  weights.finish();
  model.finish();
  const SignalsHeld held;
  weights.commit();
  model.commit();
}

void OutputFile::fail() const { throw IoError("{}: cannot be written: {}", path_, std::strerror(errno)); }

}  // namespace brink
