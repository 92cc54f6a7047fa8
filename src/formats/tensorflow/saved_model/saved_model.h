#pragma once

#include "base/files/mapped_file.h"
#include "formats/common/import/import.h"

namespace brink::formats::tensorflow {

/// `binary` is saved_model.pb, or what saved_model.pbtxt has been turned into, and `file` says where that lies.
Graph import_saved_model(const MappedFile& file, const MappedFile& binary, const ReadOptions& options);

/// The index and the shards of the variables beside `file`. Empty if there is no index.
std::vector<std::string> variable_files(const MappedFile& file);

}  // namespace brink::formats::tensorflow
