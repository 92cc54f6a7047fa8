#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/output_file.h"

// As much of the zip format as .npz files use: stored or deflated entries, with zip64 sizes.
namespace brink::cli {

inline constexpr std::string_view kZipMagic = "PK";

struct ZipEntry {
  std::string name;
  /// As it lies in the archive.
  std::string_view packed;
  bool deflated;
  std::uint64_t size;
  std::uint32_t checksum;
};

/// These throw InvalidArgument if the archive is damaged.
std::vector<ZipEntry> zip_entries(std::string_view archive);
std::string unpack(const ZipEntry& entry);

/// Writes stored entries with a fixed date, so that equal contents give equal files.
class ZipWriter {
 public:
  explicit ZipWriter(OutputFile& file) : file_(&file) {}

  /// The entry is the parts, one after the other.
  void add(const std::string& name, std::span<const std::string_view> parts);
  void finish();

 private:
  OutputFile* file_;
  std::string directory_;
  std::uint64_t count_ = 0;
};

}  // namespace brink::cli
