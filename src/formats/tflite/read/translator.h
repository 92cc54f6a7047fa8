#pragma once

#include "formats/common/import/import.h"
#include "formats/common/tf_ops/flex.h"
#include "formats/tflite/model.h"

namespace brink::formats::tflite {

/// Imports the main subgraph, whose bytes lie in `file`. Without `flex`, Flex operators are not supported.
Graph import_model(const ModelDef& model, const MappedFile& file, const ReadOptions& options,
                   tf_ops::FlexTranslation flex = nullptr);

}  // namespace brink::formats::tflite
