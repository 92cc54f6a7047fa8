#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace brink::gpu {

/// Built programs on disk, a file each. Any number of processes may share the folder. A file that is damaged, or of
/// another version or key, counts as missing, so that no driver is handed a bad binary.
class ProgramCache {
 public:
  /// With an empty name it keeps nothing.
  explicit ProgramCache(std::string folder) : folder_(std::move(folder)) {}
  /// brink/opencl in the user's cache folder, or nothing if there is no such folder.
  static std::string default_folder();

  /// Creates the folder. Returns why it cannot be written to, if so.
  std::optional<std::string> make_ready() const;
  /// `key` is all that the binary depends on.
  std::optional<std::string> find(std::string_view key) const;
  /// A failure only costs a later build, and is ignored.
  void keep(std::string_view key, std::string_view binary) const;
  bool is_enabled() const { return !folder_.empty(); }

 private:
  std::string path_of(std::string_view key) const;

  std::string folder_;
};

}  // namespace brink::gpu
