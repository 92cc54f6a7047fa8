#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

// The index of a checkpoint is a table in LevelDB's format.
namespace brink::formats::tensorflow {

using SortedTable = std::map<std::string, std::string, std::less<>>;

/// Throws InvalidModel for any damage.
SortedTable parse_sorted_table(std::string_view file);

/// CRC-32C, turned and offset as tables and bundles store it.
std::uint32_t masked_checksum(std::string_view bytes);

}  // namespace brink::formats::tensorflow
