#include "base/files/links.h"

#include <filesystem>

namespace brink {

std::string link_target(const std::string& path) {
  namespace fs = std::filesystem;
  constexpr int kMostLinks = 40;  // As in Linux.
  fs::path target = path;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code error;
    const fs::path folder = fs::weakly_canonical(fs::absolute(target, error).parent_path(), error);
    if (error) break;
    target = folder / target.filename();
    const fs::path next = fs::read_symlink(target, error);
    if (error || target.string().starts_with("/proc/")) break;
    target = folder / next;
  }
  return target;
}

}  // namespace brink
