#pragma once

#include <unordered_map>

#include "formats/common/offload/cutter.h"
#include "formats/tflite/model.h"

namespace brink::formats::tflite {

/// What a translator knows of the subgraph that it imports.
struct CutterSource {
  std::string_view file;
  size_t subgraph_index;
  const SubgraphDef& subgraph;
  /// The operator behind those nodes of its SourceGraph that have one.
  const std::unordered_map<size_t, const OperatorDef*>& operators;
  const std::unordered_map<std::string_view, const TensorDef*>& tensors;
};

std::unique_ptr<Cutter> make_cutter(const CutterSource& source);

}  // namespace brink::formats::tflite
