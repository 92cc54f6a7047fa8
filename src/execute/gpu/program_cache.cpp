#include "execute/gpu/program_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "base/files/mapped_file.h"
#include "base/files/output_file.h"
#include "base/hash.h"

namespace brink::gpu {
namespace {

/// A file is this line, the key, and the binary.
std::string first_line(std::string_view key, std::string_view binary) {
  return format("brink OpenCL program 2 {:016x} {}\n", key.size(), hash_bytes(binary));
}

}  // namespace

std::string ProgramCache::default_folder() {
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", ""}, {"HOME", "/.cache"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && folder[0] == '/') return format("{}{}/brink/opencl", folder, below);
  }
  return "";
}

std::optional<std::string> ProgramCache::make_ready() const {
  for (size_t end = 1; end <= folder_.size(); ++end) {
    if (end < folder_.size() && folder_[end] != '/') continue;
    // Only its owner may put code where brink will run it.
    if (mkdir(folder_.substr(0, end).c_str(), S_IRWXU) != 0 && errno != EEXIST) return std::strerror(errno);
  }
  if (is_enabled() && access((folder_ + "/.").c_str(), W_OK) != 0) return std::strerror(errno);
  return std::nullopt;
}

std::string ProgramCache::path_of(std::string_view key) const { return format("{}/{}.bin", folder_, hash_bytes(key)); }

std::optional<std::string> ProgramCache::find(std::string_view key) const {
  if (!is_enabled()) return std::nullopt;
  try {
    const MappedFile file = MappedFile::open(path_of(key));
    const size_t start = first_line(key, "").size() + key.size();
    if (file.bytes().size() <= start) return std::nullopt;
    const std::string_view binary = file.bytes().substr(start);
    if (file.bytes().substr(0, start) == first_line(key, binary).append(key)) return std::string(binary);
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void ProgramCache::keep(std::string_view key, std::string_view binary) const {
  if (!is_enabled() || binary.empty()) return;
  try {
    forget_read(path_of(key));  // An entry that was read and found stale is there to be replaced.
    OutputFile file(path_of(key));
    file.write(first_line(key, binary));
    file.write(key);
    file.write(binary);
    file.commit();
  } catch (const Error&) {
    return;
  }
}

}  // namespace brink::gpu
