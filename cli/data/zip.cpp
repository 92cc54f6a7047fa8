#include "data/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <initializer_list>

#include "base/limits.h"
#include "data/bytes.h"

namespace brink::cli {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryHeader = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr size_t kLocalHeaderSize = 30;
constexpr size_t kDirectoryHeaderSize = 46;
constexpr size_t kEndSize = 22;
constexpr size_t kEnd64Size = 56;
constexpr size_t kLocatorSize = 20;
/// In a 32-bit field: the value is in the zip64 extra field.
constexpr std::uint64_t kElsewhere = 0xFFFFFFFF;
constexpr std::uint64_t kLargest16 = 0xFFFF;
constexpr std::uint64_t kZip64Tag = 1;
constexpr std::uint64_t kZip64Version = 45;
constexpr std::uint64_t kUtf8Names = 1 << 11;
constexpr std::uint64_t kFirstOfJanuary1980 = 0x21;
constexpr std::uint64_t kBestDeflateRatio = 1032;

std::uint32_t checksum(std::string_view bytes, std::uint32_t so_far = 0) {
  return bytes.empty() ? so_far : crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string_view record_at(std::string_view archive, std::uint64_t offset, std::string_view signature, size_t size) {
  const std::string_view record = part_of(archive, offset, size);
  if (!record.starts_with(signature))
    throw InvalidArgument("it is damaged: expected a zip record at offset {}", offset);
  return record;
}

std::string_view directory_of(std::string_view archive) {
  const size_t end =
      archive.size() < kEndSize ? std::string_view::npos : archive.rfind(kEnd, archive.size() - kEndSize);
  if (end == std::string_view::npos) {
    throw InvalidArgument("it is cut short or is no .npz: expected a zip directory at its end");
  }
  if (end >= kLocatorSize && archive.substr(end - kLocatorSize).starts_with(kEnd64Locator)) {
    const auto record = record_at(archive, little_endian(archive, end - kLocatorSize + 8, 8), kEnd64, kEnd64Size);
    return part_of(archive, little_endian(record, 48, 8), little_endian(record, 40, 8));
  }
  return part_of(archive, little_endian(archive, end + 16, 4), little_endian(archive, end + 12, 4));
}

/// Replaces the values that did not fit their fields.
void widen(std::string_view extra, std::initializer_list<std::uint64_t*> values) {
  while (extra.size() >= 4 && little_endian(extra, 0, 2) != kZip64Tag) {
    extra.remove_prefix(std::min<size_t>(extra.size(), 4 + little_endian(extra, 2, 2)));
  }
  size_t offset = 4;
  for (std::uint64_t* value : values) {
    if (*value != kElsewhere) continue;
    *value = little_endian(extra, offset, 8);
    offset += 8;
  }
}

std::string inflated(const ZipEntry& entry) {
  if (entry.size / kBestDeflateRatio > entry.packed.size() || entry.size > limits::kTensorBytes) {
    throw InvalidArgument("it is damaged: {} bytes cannot unpack to {}", entry.packed.size(), entry.size);
  }
  std::string bytes(entry.size, '\0');
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<const Bytef*>(entry.packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min<std::uint64_t>(entry.packed.size() - stream.total_in, kElsewhere);
    stream.avail_out = std::min<std::uint64_t>(bytes.size() - stream.total_out, kElsewhere);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END) throw InvalidArgument("it is damaged: its compressed data cannot be unpacked");
  return bytes;
}

/// Each field is a value and its size in bytes.
std::string fields(std::initializer_list<std::pair<std::uint64_t, size_t>> list) {
  std::string bytes;
  for (const auto& [value, size] : list) append_little_endian(bytes, value, size);
  return bytes;
}

}  // namespace

std::vector<ZipEntry> zip_entries(std::string_view archive) {
  std::vector<ZipEntry> entries;
  const std::string_view directory = directory_of(archive);
  for (size_t at = 0; at < directory.size();) {
    const std::string_view header = record_at(directory, at, kDirectoryHeader, kDirectoryHeaderSize);
    const std::string_view name = part_of(directory, at + header.size(), little_endian(header, 28, 2));
    const std::string_view extra = part_of(directory, at + header.size() + name.size(), little_endian(header, 30, 2));
    at += header.size() + name.size() + extra.size() + little_endian(header, 32, 2);

    const std::uint64_t method = little_endian(header, 10, 2);
    const bool encrypted = (little_endian(header, 8, 2) & 1) != 0;
    if (encrypted || (method != 0 && method != Z_DEFLATED)) {
      throw InvalidArgument("entry '{}' is encrypted or oddly compressed: expected stored or deflated data", name);
    }
    std::uint64_t packed_size = little_endian(header, 20, 4);
    std::uint64_t size = little_endian(header, 24, 4);
    std::uint64_t offset = little_endian(header, 42, 4);
    widen(extra, {&size, &packed_size, &offset});
    const std::string_view local = record_at(archive, offset, kLocalHeader, kLocalHeaderSize);
    offset += local.size() + little_endian(local, 26, 2) + little_endian(local, 28, 2);
    entries.push_back({std::string(name), part_of(archive, offset, packed_size), method == Z_DEFLATED, size,
                       static_cast<std::uint32_t>(little_endian(header, 16, 4))});
  }
  return entries;
}

std::string unpack(const ZipEntry& entry) {
  std::string bytes = entry.deflated ? inflated(entry) : std::string(entry.packed);
  if (checksum(bytes) != entry.checksum) throw InvalidArgument("it is damaged: its checksum is wrong");
  return bytes;
}

// Every entry has zip64 sizes, as in NumPy's own files, so that large ones take no path of their own.
void ZipWriter::add(const std::string& name, std::span<const std::string_view> parts) {
  if (name.size() > kLargest16) throw Unsupported("a name of {} bytes is too long for a zip archive", name.size());
  std::uint64_t size = 0;
  std::uint32_t sum = 0;
  for (const std::string_view part : parts) {
    size += part.size();
    sum = checksum(part, sum);
  }
  const std::string common = fields({{kZip64Version, 2},
                                     {kUtf8Names, 2},
                                     {0, 4},
                                     {kFirstOfJanuary1980, 2},
                                     {sum, 4},
                                     {kElsewhere, 4},
                                     {kElsewhere, 4},
                                     {name.size(), 2}});
  const std::string local_extra = fields({{kZip64Tag, 2}, {16, 2}, {size, 8}, {size, 8}});
  const std::string extra = fields({{kZip64Tag, 2}, {24, 2}, {size, 8}, {size, 8}, {file_->size(), 8}});
  directory_ += std::string(kDirectoryHeader) + fields({{kZip64Version, 2}}) + common +
                fields({{extra.size(), 2}, {0, 6}, {0, 4}, {kElsewhere, 4}}) + name + extra;
  ++count_;
  file_->write(std::string(kLocalHeader) + common + fields({{local_extra.size(), 2}}) + name + local_extra);
  for (const std::string_view part : parts) file_->write(part);
}

void ZipWriter::finish() {
  const std::uint64_t start = file_->size();
  const std::uint64_t size = directory_.size();
  const std::uint64_t short_count = std::min(count_, kLargest16);
  file_->write(directory_);
  file_->write(std::string(kEnd64) + fields({{kEnd64Size - 12, 8},
                                             {kZip64Version, 2},
                                             {kZip64Version, 2},
                                             {0, 8},
                                             {count_, 8},
                                             {count_, 8},
                                             {size, 8},
                                             {start, 8}}));
  file_->write(std::string(kEnd64Locator) + fields({{0, 4}, {start + size, 8}, {1, 4}}));
  file_->write(std::string(kEnd) + fields({{0, 4},
                                           {short_count, 2},
                                           {short_count, 2},
                                           {std::min(size, kElsewhere), 4},
                                           {std::min(start, kElsewhere), 4},
                                           {0, 2}}));
}

}  // namespace brink::cli
