#include "base/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "base/files/steady_reading.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/pages.h"

namespace brink {
namespace {

[[noreturn]] void throw_unreadable(const std::string& path, int error) {
  throw IoError("{}: cannot be read: {}", path, std::strerror(error));
}

/// For pipes, which cannot be mapped, and for files that are too small to gain by it.
std::string read_to_end(int descriptor, const std::string& path) {
  std::string bytes;
  std::array<char, 65536> block;
  while (const ssize_t count = read(descriptor, block.data(), block.size())) {
    if (count < 0 && errno != EINTR) throw_unreadable(path, errno);
    if (count > 0) bytes.append(block.data(), static_cast<size_t>(count));
    if (std::ssize(bytes) > limits::kTensorBytes) throw_unreadable(path, EFBIG);
  }
  return bytes;
}

}  // namespace

class MappedFile::Mapping {
 public:
  explicit Mapping(std::string_view bytes) : bytes_(bytes) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

  /// Constants that share their place in the file share their copy.
  std::shared_ptr<const std::byte> copy_of(std::string_view part) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const std::byte>& known = copies_[{part.data(), part.size()}];
    if (auto copy = known.lock()) return copy;
    const std::shared_ptr<std::byte> copy = allocate_zeroed(part.size());
    // Slice by slice, so that a large tensor is never in memory twice, and fresh pages are filled while in the cache.
    for (size_t done = 0; done < part.size(); done += kHugePageBytes) {
      const std::string_view slice = part.substr(done, kHugePageBytes);
      claim_huge_pages(copy.get(), done, done + slice.size());
      claim_pages(copy.get() + done, slice.size());
      std::memcpy(copy.get() + done, slice.data(), slice.size());
      // All the file's pages go, since reading one may have brought in megabytes around it.
      copied_bytes_ += slice.size();
      if (copied_bytes_ < kHugePageBytes) continue;
      drop_pages(bytes_);
      copied_bytes_ = 0;
    }
    known = copy;
    return copy;
  }

 private:
  std::string_view bytes_;
  std::mutex mutex_;
  /// Since the pages were last dropped.
  size_t copied_bytes_ = 0;
  std::map<std::pair<const char*, size_t>, std::weak_ptr<const std::byte>> copies_;
};

MappedFile MappedFile::open(const std::string& path) {
  note_read(path);
  SteadyReading* reading = SteadyReading::current();
  MappedFile file = reading != nullptr ? reading->open(path) : map(path);
  file.is_opened_ = true;
  return file;
}

MappedFile MappedFile::map(const std::string& path) {
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw_unreadable(path, errno);
  const std::unique_ptr<int, void (*)(int*)> closer(&descriptor, [](int* opened) { close(*opened); });
  // A write sets the file's time as it begins. This takes the file's lock, and so waits for one that is under way.
  if (lseek(descriptor, 0, SEEK_DATA) > 0) lseek(descriptor, 0, SEEK_SET);

  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw_unreadable(path, errno);
  if (S_ISDIR(status.st_mode)) throw_unreadable(path, EISDIR);
  if (S_ISFIFO(status.st_mode)) return from_memory(read_to_end(descriptor, path), path);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return from_memory({}, path);
  if (size < kMappedBytes) return from_memory(read_to_end(descriptor, path), path);

  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) throw_unreadable(path, errno);
  MappedFile file;
  file.bytes_ = {static_cast<const char*>(address), size};
  file.mapping_ = std::make_shared<Mapping>(file.bytes_);
  file.path_ = path;
  return file;
}

MappedFile MappedFile::from_memory(std::string bytes, std::string name) {
  const auto owned = std::make_shared<const std::string>(std::move(bytes));
  MappedFile file;
  file.path_ = std::move(name);
  file.bytes_ = *owned;
  file.buffer_ = owned;
  return file;
}

Tensor MappedFile::tensor(ElementType type, Ints shape, std::string_view part) const {
  const int64_t needed = checked_multiply(product(shape), static_cast<int64_t>(size_of(type)));
  if (needed != std::ssize(part)) {
    throw InvalidModel("a tensor of {}{} takes {} bytes, but {} are stored", type, shape, needed, part.size());
  }
  if (mapping_) {
    const std::shared_ptr<const std::byte> copy = mapping_->copy_of(part);
    return Tensor::wrap(type, std::move(shape), copy.get(), copy);
  }
  if (reinterpret_cast<std::uintptr_t>(part.data()) % size_of(type) != 0) {
    return Tensor::copy_of(type, std::move(shape), std::as_bytes(std::span(part)));
  }
  return Tensor::wrap(type, std::move(shape), part.data(), buffer_);
}

}  // namespace brink
