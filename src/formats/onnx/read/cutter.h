#pragma once

#include "formats/common/offload/cutter.h"
#include "formats/onnx/read/node_reader.h"

namespace brink::formats::onnx {

/// Cuts pieces for ONNX Runtime out of `graph`, whose nodes `source` lists and whose constants `translator` loads.
std::unique_ptr<Cutter> make_cutter(const Scope& scope, const GraphProto& graph, const SourceGraph& source,
                                    Translator& translator);

}  // namespace brink::formats::onnx
