// A table is a run of blocks and a footer, which points to the block that lists the others. A block holds entries whose
// keys share their start with the key before, then a list of offsets for searching, which is of no use here. After each
// block come a byte that names its compression, and a checksum.
#include "formats/tensorflow/saved_model/sorted_table.h"

#include <array>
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

/// Table k gives the remainder of a byte that k more follow, so that eight bytes take one step.
constexpr auto kRemainders = [] {
  constexpr std::uint32_t kCastagnoli = 0x82F63B78;
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ (remainder % 2 * kCastagnoli);
      table[byte] = remainder;
    }
  }
  return tables;
}();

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

/// From Snappy's form: the length, and then literal runs and copies of earlier bytes. The low bits of each one's first
/// byte say which it is.
std::string uncompressed(std::string_view bytes) {
  const auto take_number = [&](size_t width) {
    size_t number = 0;
    std::memcpy(&number, take_bytes(bytes, width).data(), width);
    return number;
  };
  const std::uint64_t length = take_varint(bytes);
  std::string result;
  while (!bytes.empty()) {
    const size_t tag = take_number(1);
    const size_t kind = tag % 4;
    const size_t high = tag / 4;
    if (kind == 0) {
      result += take_bytes(bytes, 1 + (high < 60 ? high : take_number(high - 59)));
      continue;
    }
    const size_t distance = kind == 1 ? high / 8 * 256 + take_number(1) : take_number(kind == 2 ? 2 : 4);
    require_sound(distance > 0 && distance <= result.size(), "a block repeats bytes that it does not have");
    for (size_t count = kind == 1 ? high % 8 + 4 : high + 1; count > 0; --count)
      result += result[result.size() - distance];
  }
  require_sound(result.size() == length, "a block does not have the length that it states");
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
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const std::uint64_t word = word_at<std::uint64_t>(bytes, 0) ^ remainder;
    const auto part = [&](size_t byte) { return kRemainders[7 - byte][(word >> (8 * byte)) & 255]; };
    remainder = part(0) ^ part(1) ^ part(2) ^ part(3) ^ part(4) ^ part(5) ^ part(6) ^ part(7);
  }
  for (const char byte : bytes) remainder = (remainder >> 8) ^ kRemainders[0][(remainder ^ byte) & 255];
  constexpr std::uint32_t kMask = 0xA282EAD8;
  return std::rotr(~remainder, 15) + kMask;
}

}  // namespace brink::formats::tensorflow
