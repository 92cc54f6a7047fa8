#pragma once

#include <unordered_map>

#include "formats/common/import/import.h"

namespace brink::formats {

/// Where a user's name points: at a tensor, or at one node's reading of it.
struct Place {
  std::string tensor;
  /// The node and its input port, if only that reading is meant.
  std::optional<std::pair<size_t, size_t>> reading = {};

  bool operator==(const Place&) const = default;
};

/// What gives a tensor its value, and its position among the SourceGraph's others of that kind.
struct Definition {
  enum class Kind { input, constant, node };
  Kind kind = Kind::input;
  size_t index = 0;
};

/// Looks up the tensors and nodes of a SourceGraph by name.
class SourceIndex {
 public:
  /// Throws InvalidModel if a tensor is defined twice.
  explicit SourceIndex(const SourceGraph& source);

  /// Null if nothing defines the tensor.
  const Definition* find(std::string_view tensor) const;
  bool is(std::string_view tensor, Definition::Kind kind) const;
  /// A node without a name goes by its operator and position, as in "Conv_12".
  Origin origin(size_t node) const;
  Place reading(size_t node, size_t port) const { return {source_->nodes[node].inputs[port], std::pair(node, port)}; }

  /// These read a name as --input and --output take it. They throw InvalidArgument with the nearest names.
  Place input_place(const std::string& name) const;
  std::string output_tensor(const std::string& name) const;

 private:
  std::optional<std::string> find_tensor(const std::string& name) const;
  std::optional<size_t> find_node(std::string_view name) const;
  Place place_before(size_t node) const;
  [[noreturn]] void refuse_name(const std::string& name) const;

  const SourceGraph* source_;
  std::unordered_map<std::string_view, Definition> definitions_;
};

}  // namespace brink::formats
