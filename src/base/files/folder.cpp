#include "base/files/folder.h"

#include <filesystem>

#include "base/errors.h"

namespace brink {

void make_folder(const std::string& path) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  if (error) throw IoError("{}: the folder cannot be made: {}", path, error.message());
}

}  // namespace brink
