#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <functional>
#include <map>
#include <optional>

#include "base/files/mapped_file.h"

namespace brink {

/// What any write to a file, and any other file under its name, changes: the device, the inode, the size, and the times
/// of the last change to the content and to the inode, in nanoseconds.
using FileVersion = std::array<std::int64_t, 5>;

/// Reads files that belong together, while others may be writing to them.
class SteadyReading {
 public:
  struct File {
    MappedFile content;
    /// Absolute, since the working folder may change.
    std::string place;
    /// Nothing once the content can no longer change.
    std::optional<FileVersion> version;
    /// Whether `content` is out of reach of whoever writes to the file.
    bool is_copy = false;
  };
  /// By path.
  using Files = std::map<std::string, File>;

  /// Calls `read`, in which MappedFile::open() gives each path's `earlier` content, or else opens it once. If a file
  /// has changed by the end, what `read` made may be a mix, so it is called again, and at last IoError is thrown. A
  /// file that shrinks meanwhile reads as zeros, and raises no SIGBUS. Returns the files.
  static Files run(const Files& earlier, const std::function<void()>& read);

 private:
  friend class MappedFile;

  explicit SteadyReading(Files files);
  SteadyReading(const SteadyReading&) = delete;
  SteadyReading& operator=(const SteadyReading&) = delete;
  ~SteadyReading();

  static SteadyReading* current();
  static void on_bus_error(int number, siginfo_t* info, void* context);
  static std::optional<MappedFile> copy_on_disk(const MappedFile& file);
  MappedFile open(const std::string& path);
  std::optional<std::string> changed_file() const;

  Files files_;
  SteadyReading* outer_;
  std::atomic<const File*> faulted_ = nullptr;
  bool has_pipe_ = false;
};

/// While it lives, it gets the files of this thread's readings, and those of up to `copy_limit_bytes` are copies.
/// A copy of more than `memory_limit_bytes` is a mapped file without a name, if the scratch folder has room for it.
struct FileCapture {
  explicit FileCapture(size_t copy_limit, size_t memory_limit = SIZE_MAX);
  FileCapture(const FileCapture&) = delete;
  FileCapture& operator=(const FileCapture&) = delete;
  ~FileCapture();

  size_t copy_limit_bytes;
  size_t memory_limit_bytes;
  SteadyReading::Files files;

 private:
  FileCapture* outer_;
};

}  // namespace brink
