// A table is a run of blocks and a footer, which points to the block that lists the others. A block holds entries whose
// keys share their start with the key before, then a list of offsets for searching, which is of no use here. After each
// block come a byte that names its compression, and a checksum.
#include "formats/tensorflow/saved_model/sorted_table.h"

#include <isa-l/crc.h>
#include <snappy.h>

#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

#include "base/errors.h"

namespace brink::formats::tensorflow {
namespace {

constexpr size_t kFooterBytes = 48;
constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kBlockTrailerBytes = 5;
/// A key is stored in full at every 16th entry, so the keys cannot be much longer than that many files.
constexpr size_t kMostKeyBytesPerByte = 64;

void require_sound(bool holds, std::string_view otherwise) {
  if (!holds) throw InvalidModel("the file is damaged or cut short: {}", otherwise);
}

template <class Word>
Word word_at(std::string_view bytes, size_t offset) {
  Word word = 0;
  std::memcpy(&word, bytes.data() + offset, sizeof(word));
  return word;
}

std::uint64_t take_varint(std::string_view& bytes) {
  const char* next = bytes.data();
  try {
    const std::uint64_t value = protozero::decode_varint(&next, bytes.data() + bytes.size());
    bytes.remove_prefix(next - bytes.data());
    return value;
  } catch (const protozero::exception&) {
    throw InvalidModel("the file is damaged or cut short: a number has no end");
  }
}

std::string_view take_bytes(std::string_view& bytes, std::uint64_t count) {
  require_sound(count <= bytes.size(), "a part reaches past its end");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

std::string uncompressed(std::string_view bytes) {
  // The check comes first, since Uncompress() allocates whatever length the block states.
  std::string result;
  require_sound(snappy::IsValidCompressedBuffer(bytes.data(), bytes.size()) &&
                    snappy::Uncompress(bytes.data(), bytes.size(), &result),
                "a block cannot be uncompressed");
  return result;
}

/// The block at the offset and size with which `handle` starts. Its stored size is taken from `unread`.
std::string block_at(std::string_view file, std::string_view handle, size_t& unread) {
  take_bytes(file, take_varint(handle));
  const std::string_view block = take_bytes(file, take_varint(handle));
  const std::string_view trailer = take_bytes(file, kBlockTrailerBytes);
  require_sound(block.size() <= unread, "its blocks overlap");
  unread -= block.size();
  require_sound(masked_checksum({block.data(), block.size() + 1}) == word_at<std::uint32_t>(trailer, 1),
                "a block's checksum is wrong");
  require_sound(trailer[0] == 0 || trailer[0] == 1, "a block has an unknown compression");
  return trailer[0] == 0 ? std::string(block) : uncompressed(block);
}

SortedTable entries_of(std::string_view block) {
  constexpr size_t kWord = sizeof(std::uint32_t);
  require_sound(block.size() >= kWord, "a block is too short");
  const size_t offsets = word_at<std::uint32_t>(block, block.size() - kWord);
  require_sound(offsets < block.size() / kWord, "a block is too short");
  size_t allowance = kMostKeyBytesPerByte * block.size();
  block.remove_suffix((offsets + 1) * kWord);

  SortedTable entries;
  for (std::string key; !block.empty();) {
    const std::uint64_t shared = take_varint(block);
    const std::uint64_t own = take_varint(block);
    const std::uint64_t value_size = take_varint(block);
    require_sound(shared <= key.size() && shared <= allowance, "a key is malformed");
    allowance -= shared;
    key.resize(shared);
    key += take_bytes(block, own);
    entries[key] = take_bytes(block, value_size);
  }
  return entries;
}

}  // namespace

SortedTable parse_sorted_table(std::string_view file) {
  require_sound(file.size() >= kFooterBytes && file.ends_with(kTableMagic), "it does not end as an index does");
  std::string_view footer = file.substr(file.size() - kFooterBytes);
  // The offset and size of a block of filters come first.
  take_varint(footer);
  take_varint(footer);
  SortedTable table;
  size_t unread = file.size();
  for (const auto& [last_key, handle] : entries_of(block_at(file, footer, unread))) {
    table.merge(entries_of(block_at(file, handle, unread)));
  }
  return table;
}

std::uint32_t masked_checksum(std::string_view bytes) {
  std::uint32_t remainder = ~0U;
  constexpr size_t kMostAtOnce = 1 << 30;
  for (size_t done = 0; done < bytes.size(); done += kMostAtOnce) {
    const std::string_view part = bytes.substr(done, kMostAtOnce);
    auto* start = reinterpret_cast<unsigned char*>(const_cast<char*>(part.data()));
    remainder = crc32_iscsi(start, static_cast<int>(part.size()), remainder);
  }
  constexpr std::uint32_t kMask = 0xA282EAD8;
  return std::rotr(~remainder, 15) + kMask;
}

}  // namespace brink::formats::tensorflow
