#pragma once

#include "base/files/mapped_file.h"
#include "formats/common/import/import.h"
#include "formats/common/tf_ops/flex.h"

namespace brink::formats::tensorflow {

/// Whether the bytes begin like a GraphDef, binary or text, or like a model that has yet to be frozen into one.
bool recognizes(std::string_view bytes);

/// Reads a frozen GraphDef. For a model that is not frozen, throws Unsupported with the code that freezes it.
Graph read(const MappedFile& file, const ReadOptions& options);

/// Throws that same error if `path` is a SavedModel's folder or a checkpoint. It opens no file.
void refuse_if_unfrozen(const std::string& path);

/// A FlexTranslation.
ValueIds translate_flex_node(const std::string& node, tf_ops::Call& call);

/// The operators that it reads, in no order.
std::vector<std::string> operator_names();

}  // namespace brink::formats::tensorflow
