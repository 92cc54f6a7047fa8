#include "base/output_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/errors.h"

namespace brink {

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  static std::atomic<unsigned> serial;
  struct stat status{};
  const bool special = stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
  if (!special) temporary_ = format("{}.{}-{}.partial", path_, getpid(), serial++);
  stream_ = std::fopen((special ? path_ : temporary_).c_str(), "wbe");
  if (stream_ == nullptr) fail();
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
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail();
}

void OutputFile::commit() {
  finish();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  temporary_.clear();
}

void OutputFile::fail() const { throw IoError("{}: cannot be written: {}", path_, std::strerror(errno)); }

}  // namespace brink
