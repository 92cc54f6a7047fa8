#pragma once

#include <string>
#include <vector>

#include "base/mapped_file.h"

namespace brink::formats::onnx {

/// The paths of the other files that a model keeps tensors in, also those of tensors that a cut would leave unread.
std::vector<std::string> external_files(const MappedFile& file);

}  // namespace brink::formats::onnx
