#pragma once

#include "base/hash.h"
#include "brink/model.h"
#include "delegation/options.h"
#include "formats/tflite/model.h"

namespace brink::delegation {

using formats::tflite::OperatorDef;
using formats::tflite::SubgraphDef;
using formats::tflite::TensorDef;

/// Some operators of one subgraph, by their positions in it.
struct TflitePart {
  size_t subgraph = 0;
  /// In rising order.
  std::vector<size_t> operators = {};
  /// By tensor name: sizes in place of the declared ones, with -1 where they are open.
  std::map<std::string, Ints> shapes = {};
};

/// A copy of a TFLite file, from which any set of operators can be read as a model.
class TfliteFile {
 public:
  /// `name` stands for the file in messages.
  TfliteFile(std::string_view bytes, const std::string& name);

  const std::string& name() const { return file_.path(); }
  std::string_view bytes() const { return file_.bytes(); }
  const std::vector<SubgraphDef>& subgraphs() const { return subgraphs_; }

  /// The operators of the subgraph that only unpack weights. Each part has its own copy of those that it needs.
  const std::vector<size_t>& decoders(size_t subgraph) const { return decoders_.at(subgraph); }
  /// Its inputs and outputs are the tensors that it shares with the rest of the subgraph, under their names. Nothing if
  /// it has no outputs.
  std::optional<Model> read(const TflitePart& part) const;
  /// Of the file and the operators, whatever the shapes.
  Hash128 hash_of(const TflitePart& part) const;

 private:
  MappedFile file_;
  Hash128 hash_;
  std::vector<SubgraphDef> subgraphs_;
  std::vector<std::vector<size_t>> decoders_;
};

/// Under the name that it has in a model that is read.
HostNode host_node_of(const OperatorDef& op);
/// Null for a number that is not that of a builtin.
inline const formats::tflite::Builtin* builtin_numbered(int code) {
  const formats::tflite::Builtin& builtin = formats::tflite::builtin(code);
  return builtin.name == "CUSTOM" ? nullptr : &builtin;
}

}  // namespace brink::delegation
