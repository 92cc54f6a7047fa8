#pragma once

#include "base/files/mapped_file.h"
#include "formats/common/import/import.h"
#include "formats/common/tf_ops/flex.h"

namespace brink::formats::tensorflow {

/// Whether the bytes begin like a GraphDef or a SavedModel, binary or text, or like the graph of a checkpoint.
bool recognizes(std::string_view bytes);
bool is_saved_model(std::string_view bytes);
/// The file with the graphs if `path` is a SavedModel's folder, and otherwise `path`.
std::string model_file_in(const std::string& path);

/// Reads a frozen GraphDef or a SavedModel. For a checkpoint, throws Unsupported with the code that freezes it.
Graph read(const MappedFile& file, const ReadOptions& options);
/// The files with a SavedModel's variables.
std::vector<std::string> weight_files(const MappedFile& file);

/// Throws that same error if `path` is a checkpoint or its folder. It opens no file.
void refuse_if_unfrozen(const std::string& path);

/// A FlexTranslation.
ValueIds translate_flex_node(const std::string& node, tf_ops::Call& call);

/// The operators that it reads, in no order.
std::vector<std::string> operator_names();

}  // namespace brink::formats::tensorflow
