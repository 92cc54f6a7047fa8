#pragma once

#include "base/files/mapped_file.h"

// Messages for what users mistake for a model.
namespace brink {

/// Throws InvalidModel, saying what a file that no reader knows seems to be, and how to get a model from it.
[[noreturn]] void refuse_foreign_file(const MappedFile& file);
void refuse_if_folder(const std::string& path);

}  // namespace brink
