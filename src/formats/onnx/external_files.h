#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/files/mapped_file.h"

namespace brink::formats::onnx {

/// The paths of the other files that a model keeps tensors in, also those of tensors that a cut would leave unread.
std::vector<std::string> external_files(const MappedFile& file);

// No two files can be replaced in one step, so a data file that brink writes begins with a stamp of its contents, on a
// page of its own. The tensor that follows repeats the stamp as its doc string. A tool that stores the data anew keeps
// that string but moves the tensor, which tells its files from halves that do not belong together.

inline constexpr std::int64_t kStampPageBytes = 4096;

std::string data_stamp(std::uint64_t digest);
/// By location: the stamp that the file must have, or "" if it must have none. Files that may be either are left out.
std::map<std::string, std::string> expected_stamps(const MappedFile& file);
void require_stamp(const MappedFile& data, std::string_view expected);

}  // namespace brink::formats::onnx
