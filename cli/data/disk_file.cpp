#include "data/disk_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "data/live_input.h"

namespace brink::cli {
namespace {

[[noreturn]] void throw_disk_error(const std::string& path, std::string_view verb) {
  throw IoError("{}: cannot be {}: {}", path, verb, std::strerror(errno));
}

int open_nameless_in(const std::filesystem::path& folder) {
  std::string name = folder / ".brink-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(name.c_str());
  return descriptor;
}

}  // namespace

DiskFile::DiskFile(int descriptor, std::string path)
    : descriptor_(new int(descriptor),
                  [](const int* opened) {
                    close(*opened);
                    delete opened;
                  }),
      path_(std::move(path)) {}

DiskFile DiskFile::open(const std::string& path) {
  note_read(path);
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw_disk_error(path, "read");
  DiskFile file(descriptor, path);
  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw_disk_error(path, "read");
  if (S_ISDIR(status.st_mode)) throw IoError("{}: cannot be read: {}", path, std::strerror(EISDIR));
  if (!S_ISFIFO(status.st_mode)) return file;

  DiskFile copy = scratch();
  std::string block(1 << 16, '\0');
  LiveInput pipe(descriptor, path);
  while (const size_t count = pipe.read(std::as_writable_bytes(std::span(block)))) copy.append({block.data(), count});
  copy.path_ = path;
  return copy;
}

DiskFile DiskFile::scratch(const std::string& beside) {
  const int descriptor = beside.empty() ? -1 : open_nameless_in(std::filesystem::path(beside).parent_path());
  if (descriptor >= 0) return {descriptor, beside};
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  const int elsewhere = open_nameless_in(folder);
  if (elsewhere < 0) {
    throw IoError("{}: cannot hold a scratch file: {}\n  hint: name another folder in TMPDIR", folder,
                  std::strerror(errno));
  }
  return {elsewhere, "a scratch file in " + folder};
}

std::uint64_t DiskFile::size() const {
  struct stat status{};
  if (fstat(*descriptor_, &status) != 0) throw_disk_error(path_, "read");
  return static_cast<std::uint64_t>(status.st_size);
}

void DiskFile::read(std::uint64_t offset, std::span<char> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(*descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) throw IoError("{}: it has become shorter while it was read", path_);
    if (count < 0 && errno != EINTR) throw_disk_error(path_, "read");
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
}

std::string DiskFile::part(std::uint64_t offset, std::uint64_t count) const {
  std::string bytes(count, '\0');
  read(offset, bytes);
  return bytes;
}

void DiskFile::write(std::uint64_t offset, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(*descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) throw_disk_error(path_, "written");
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
}

}  // namespace brink::cli
