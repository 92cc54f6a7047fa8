#pragma once

#include <map>
#include <optional>

#include "base/files/mapped_file.h"
#include "base/nibbles.h"

namespace brink::formats::onnx {

/// "strings", "8-bit floats" and so on, for a TensorProto.DataType that brink lacks.
std::string describe_data_type(int64_t data_type);
/// Nothing for such a type.
std::optional<ElementType> find_element_type(int64_t data_type);
/// Throws Unsupported, naming the type.
ElementType element_type(int64_t data_type);
int64_t data_type(ElementType type);
int64_t data_type(const Nibbles& nibbles);

/// Decodes the tensors of one file, wherever their elements are stored.
class TensorLoader {
 public:
  explicit TensorLoader(MappedFile file) : file_(std::move(file)) {}

  /// `encoded` is a TensorProto inside the file. Integers of 4 bits become 8 bits wide, unless it `keeps_packed`.
  Tensor load(std::string_view encoded, bool keeps_packed = false);
  /// The same for a SparseTensorProto.
  Tensor load_sparse(std::string_view encoded);
  /// Whether the file stores this tensor in fewer bits than it has now.
  bool is_widened(const Tensor& tensor) const;
  /// Null unless the tensor is the bytes of integers that were kept packed.
  const Nibbles* nibbles_of(const Tensor& tensor) const;

 private:
  struct Stored;

  Tensor load_elements(const Stored& stored, ElementType type, Ints shape);
  const MappedFile& external_file(const std::string& location);

  MappedFile file_;
  std::map<std::string, MappedFile> external_files_;
  /// Looked up when the first external file is opened.
  std::optional<std::map<std::string, std::string>> stamps_;
  std::vector<Tensor> widened_;
  /// By their elements, which the tensor keeps in place.
  std::map<const std::byte*, std::pair<Tensor, Nibbles>> packed_;
};

}  // namespace brink::formats::onnx
