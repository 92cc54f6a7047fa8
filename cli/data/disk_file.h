#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace brink::cli {

/// A file that is read and written in parts, and so takes no memory however long it is. Copies share the file.
/// Failures throw IoError.
class DiskFile {
 public:
  /// For reading. A pipe is first copied to a scratch file.
  static DiskFile open(const std::string& path);
  /// A file without a name, in the folder of `beside` if that can hold one, or else in the temporary folder.
  static DiskFile scratch(const std::string& beside = {});

  const std::string& path() const { return path_; }
  int descriptor() const { return *descriptor_; }
  std::uint64_t size() const;
  /// Fills all of `bytes`.
  void read(std::uint64_t offset, std::span<char> bytes) const;
  std::string part(std::uint64_t offset, std::uint64_t count) const;
  /// The first bytes: `count`, or as many as there are.
  std::string head(std::uint64_t count) const { return part(0, std::min(count, size())); }
  void write(std::uint64_t offset, std::string_view bytes);
  void append(std::string_view bytes) { write(size(), bytes); }

 private:
  DiskFile(int descriptor, std::string path);

  std::shared_ptr<const int> descriptor_;
  std::string path_;
};

}  // namespace brink::cli
