#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// Read-only bytes: a mapped file, or a buffer. Copies share the bytes. A mapping shows whatever is written into its
/// file later, so models are read under a SteadyReading.
class MappedFile {
 public:
  /// Throws IoError, naming the path and the cause.
  static MappedFile open(const std::string& path);
  /// `name` stands for the path in messages.
  static MappedFile from_memory(std::string bytes, std::string name);

  const std::string& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }
  bool is_mapped() const { return mapping_ != nullptr; }
  /// Whether the path says where the files that go with this one lie. The mere name of a buffer does not.
  bool has_folder() const { return is_opened_ || path_.find('/') != std::string::npos; }

  /// A tensor of `part`, which lies inside bytes(). It never depends on a file: it is a copy, unless it can point into
  /// a buffer. Throws InvalidModel if the size of `part` does not fit the shape.
  Tensor tensor(ElementType type, Ints shape, std::string_view part) const;

 private:
  friend class SteadyReading;
  class Mapping;

  static MappedFile map(const std::string& path);

  std::string path_;
  std::string_view bytes_;
  std::shared_ptr<const void> buffer_;
  std::shared_ptr<Mapping> mapping_;
  bool is_opened_ = false;
};

}  // namespace brink
