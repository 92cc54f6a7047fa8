#pragma once

#include <unordered_map>

#include "formats/common/offload/cutter.h"
#include "formats/tensorflow/model.h"
#include "formats/tensorflow/read/branches.h"

namespace brink::formats::tensorflow {

/// What a translator knows of the graph or function that it imports.
struct CutterSource {
  /// The node behind each node of its SourceGraph.
  const std::vector<const NodeDef*>& nodes;
  const std::unordered_map<std::string_view, const NodeDef*>& by_name;
  Branches& branches;
  std::string_view encoded_library;
  int64_t producer_version;
};

std::unique_ptr<Cutter> make_cutter(const CutterSource& source);

}  // namespace brink::formats::tensorflow
