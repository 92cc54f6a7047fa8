#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/errors.h"
#include "base/file_capture.h"
#include "base/limits.h"

namespace brink {
namespace {

thread_local FileCapture* current_capture = nullptr;

[[noreturn]] void throw_unreadable(const std::string& path, int error) {
  throw IoError("{}: cannot be read: {}", path, std::strerror(error));
}

/// For pipes, which cannot be mapped.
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

/// Takes the whole pages of a mapped range out of this process's memory. They come back if they are read again.
void drop_pages(std::string_view part) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = (page - reinterpret_cast<std::uintptr_t>(part.data()) % page) % page;
  if (part.size() < lead + page) return;
  madvise(const_cast<char*>(part.data()) + lead, (part.size() - lead) / page * page, MADV_DONTNEED);
}

}  // namespace

FileCapture::FileCapture(size_t copy_limit_bytes)
    : copy_limit_bytes_(copy_limit_bytes), outer_(std::exchange(current_capture, this)) {}

FileCapture::~FileCapture() { current_capture = outer_; }

MappedFile MappedFile::open(const std::string& path) {
  FileCapture* capture = current_capture;
  if (capture != nullptr && capture->files_.contains(path)) return capture->files_.at(path);
  const auto captured = [&](MappedFile file) {
    if (capture == nullptr) return file;
    if (file.mapped_ && file.bytes_.size() <= capture->copy_limit_bytes_)
      file = from_memory(std::string(file.bytes_), path);
    return capture->files_[path] = std::move(file);
  };

  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw_unreadable(path, errno);
  const std::unique_ptr<int, void (*)(int*)> closer(&descriptor, [](int* opened) { close(*opened); });

  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw_unreadable(path, errno);
  if (S_ISDIR(status.st_mode)) throw_unreadable(path, EISDIR);
  if (S_ISFIFO(status.st_mode)) return captured(from_memory(read_to_end(descriptor, path), path));
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return captured(from_memory({}, path));

  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) throw_unreadable(path, errno);
  MappedFile file;
  file.path_ = path;
  file.bytes_ = {static_cast<const char*>(address), size};
  file.owner_ = std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); });
  file.mapped_ = true;
  return captured(std::move(file));
}

MappedFile MappedFile::from_memory(std::string bytes, std::string name) {
  const auto owned = std::make_shared<const std::string>(std::move(bytes));
  MappedFile file;
  file.path_ = std::move(name);
  file.bytes_ = *owned;
  file.owner_ = owned;
  return file;
}

Tensor MappedFile::tensor(ElementType type, Ints shape, std::string_view part) const {
  const int64_t needed = checked_multiply(product(shape), static_cast<int64_t>(size_of(type)));
  if (needed != std::ssize(part)) {
    throw InvalidModel("a tensor of {}{} takes {} bytes, but {} are stored", type, shape, needed, part.size());
  }
  if (reinterpret_cast<std::uintptr_t>(part.data()) % size_of(type) != 0) {
    Tensor copy = Tensor::copy_of(type, std::move(shape), std::as_bytes(std::span(part)));
    if (mapped_) drop_pages(part);
    return copy;
  }
  if (!mapped_) return Tensor::wrap(type, std::move(shape), part.data(), owner_);
  // Weights that have been folded or packed stop counting as memory, though other tensors keep the file mapped.
  const std::shared_ptr<const void> pages(part.data(), [mapping = owner_, part](const void*) { drop_pages(part); });
  return Tensor::wrap(type, std::move(shape), part.data(), pages);
}

}  // namespace brink
