#pragma once

#include "base/files/mapped_file.h"
#include "formats/common/import/import.h"

namespace brink::formats::ir {

/// Whether the bytes are XML whose root is <net>: OpenVINO IR of some version.
bool recognizes(std::string_view bytes);

/// Reads IR of versions 2 to 7, 10 and 11. The weights are in the file beside `xml` that has the same stem and ends in
/// ".bin".
Graph read(const MappedFile& xml, const ReadOptions& options = {});

/// The operators that it reads in versions 10 and 11, in no order.
std::vector<std::string> operator_names();

}  // namespace brink::formats::ir
