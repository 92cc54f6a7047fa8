#pragma once

#include <unordered_set>

#include "formats/common/import/import.h"
#include "formats/ir/model.h"

namespace brink::formats::ir {

/// An IR tensor has any number of names, or none. This gives each exactly one, which no other has.
class TensorNames {
 public:
  /// Where `options` calls a tensor by one of its names, that is the one.
  TensorNames(const Document& document, const Layers& layers, const ReadOptions& options);

  const std::string& operator[](Wire wire) const { return names_[wire.layer][wire.port]; }
  /// All the names that the file gives it.
  std::vector<std::string> aliases(Wire wire) const;
  /// The name of the model output that a Result is.
  std::string output_name(const Layer& result) const;
  /// A name that no tensor has yet.
  std::string fresh(const std::string& wanted);

 private:
  std::string shown(const std::string& name) const;
  std::string layer_name(Wire wire) const;
  std::string best_of(std::vector<std::string> names, Wire wire, const std::string& result_name) const;

  const Layers* layers_;
  /// Version 10 calls tensors after their layers.
  bool by_layer_;
  bool drops_port_suffix_;
  std::vector<std::vector<std::string>> names_;
  std::unordered_set<std::string> taken_;
};

}  // namespace brink::formats::ir
