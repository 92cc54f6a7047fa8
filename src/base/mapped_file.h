#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// Read-only bytes that tensors can point into: a mapped file, or a buffer. Copies share the bytes.
class MappedFile {
 public:
  /// Throws IoError, naming the path and the cause.
  static MappedFile open(const std::string& path);
  /// `name` stands for the path in messages.
  static MappedFile from_memory(std::string bytes, std::string name);

  const std::string& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

  /// A tensor over `part`, which lies inside bytes(). It keeps the file mapped, and is a copy only if `part` is not
  /// aligned for the type. Throws InvalidModel if the size of `part` does not fit the shape.
  Tensor tensor(ElementType type, Ints shape, std::string_view part) const;

 private:
  std::string path_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  bool mapped_ = false;
};

}  // namespace brink
