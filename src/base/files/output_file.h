#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "brink/tensor.h"

namespace brink {

/// A file that replaces `path` in one step at commit(). Until then, and if anything fails, an earlier file stays whole.
/// The new file has the earlier one's access rights, and a link is followed. A pipe or a device is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void write(const Tensor& tensor);
  /// The bytes written so far.
  std::uint64_t size() const { return size_; }
  /// Puts the bytes on the disk.
  void finish();
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  /// Where the links of `path_` lead.
  std::string target_;
  std::string temporary_;
  std::FILE* stream_ = nullptr;
  std::uint64_t size_ = 0;
};

/// Commits neither until both are on the disk, and holds this thread's signals back between the two.
void commit_together(OutputFile& weights, OutputFile& model);

}  // namespace brink
