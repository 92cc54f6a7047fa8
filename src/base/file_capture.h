#pragma once

#include <map>

#include "base/mapped_file.h"

namespace brink {

/// While it lives, MappedFile::open() on this thread opens each path once, and keeps the result here. A file of up to
/// `copy_limit_bytes` is copied and not mapped, so that it may be written over afterwards.
class FileCapture {
 public:
  explicit FileCapture(size_t copy_limit_bytes);
  FileCapture(const FileCapture&) = delete;
  FileCapture& operator=(const FileCapture&) = delete;
  ~FileCapture();

  /// By path.
  const std::map<std::string, MappedFile>& files() const { return files_; }

 private:
  friend class MappedFile;

  size_t copy_limit_bytes_;
  FileCapture* outer_;
  std::map<std::string, MappedFile> files_;
};

}  // namespace brink
