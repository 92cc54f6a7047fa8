#pragma once

#include <map>
#include <optional>

#include "base/files/mapped_file.h"

namespace brink::formats::onnx {

/// "strings", "8-bit floats" and so on, for a TensorProto.DataType that brink lacks.
std::string describe_data_type(int64_t data_type);
/// Nothing for such a type.
std::optional<ElementType> find_element_type(int64_t data_type);
/// Throws Unsupported, naming the type.
ElementType element_type(int64_t data_type);
int64_t data_type(ElementType type);

/// Decodes the tensors of one file, wherever their elements are stored.
class TensorLoader {
 public:
  explicit TensorLoader(MappedFile file) : file_(std::move(file)) {}

  /// `encoded` is a TensorProto inside the file. Integers of 4 bits become 8 bits wide.
  Tensor load(std::string_view encoded);
  /// The same for a SparseTensorProto.
  Tensor load_sparse(std::string_view encoded);
  /// Whether the file stores this tensor in fewer bits than it has now.
  bool is_widened(const Tensor& tensor) const;

 private:
  struct Stored;

  Tensor load_elements(const Stored& stored, ElementType type, Ints shape);
  const MappedFile& external_file(const std::string& location);

  MappedFile file_;
  std::map<std::string, MappedFile> external_files_;
  /// Looked up when the first external file is opened.
  std::optional<std::map<std::string, std::string>> stamps_;
  std::vector<Tensor> widened_;
};

}  // namespace brink::formats::onnx
