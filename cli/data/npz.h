#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/files/mapped_file.h"
#include "base/files/output_file.h"
#include "data/disk_file.h"
#include "data/long_tensors.h"

struct zip;
struct zip_file;

// Zip archives of .npy arrays. Whatever reads one throws InvalidArgument if it is damaged.
namespace brink::cli {

inline constexpr std::string_view kZipMagic = "PK";

struct NpzEntry {
  /// The array's name, without ".npy".
  std::string key;
  /// In bytes, unpacked.
  std::uint64_t size = 0;
  std::shared_ptr<zip> archive;
  std::uint64_t index = 0;
};

std::vector<NpzEntry> npz_entries(const MappedFile& file);
std::vector<NpzEntry> npz_entries(const DiskFile& file);
Tensor read_array(const NpzEntry& entry);
/// A long array is unpacked to a scratch file when its frames are first asked for.
LongInput open_array(const NpzEntry& entry);

/// The unpacked bytes of an entry, in order. The checksum is tested with the last of them.
class NpzEntryReader {
 public:
  explicit NpzEntryReader(const NpzEntry& entry);
  void read(std::span<char> target);

 private:
  std::shared_ptr<zip> archive_;
  std::unique_ptr<zip_file, int (*)(zip_file*)> file_;
  std::uint64_t left_;
};

/// Stores the arrays with a fixed date, so that equal arrays give equal files. It makes no copy of them.
void write_npz(OutputFile& file, std::span<const std::pair<std::string, LongOutput>> arrays);

}  // namespace brink::cli
