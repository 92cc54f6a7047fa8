#include "fuzz/engine/mutators.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

namespace brink::fuzz {
namespace {

constexpr auto kNowhere = std::string_view::npos;

template <class Items>
auto any_of(const Items& items, Random& random) {
  return items[random() % std::size(items)];
}

std::int64_t odd_integer(Random& random) {
  constexpr std::int64_t kEdges[] = {127,       255,       65536,         1'000'000, INT32_MAX, INT32_MIN,
                                     1LL << 32, 1LL << 62, INT64_MAX - 1, INT64_MAX, INT64_MIN};
  return random() % 4 == 0 ? any_of(kEdges, random) : static_cast<std::int64_t>(random() % 13) - 3;
}

float odd_real(Random& random) {
  using Limits = std::numeric_limits<float>;
  constexpr float kEdges[] = {
      0, -1, 0.5F, 1e-30F, 1e-42F, 1e10F, -1e19F, Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  return any_of(kEdges, random);
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 127U} << shift;
    if (byte < 128) return value;
  }
  return std::nullopt;
}

enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kBlock = 2, kFixed32 = 5 };

struct Field {
  std::uint64_t key;
  std::string value;
};

/// Empty if the bytes are no message.
std::vector<Field> fields_of(std::string_view bytes) {
  std::vector<Field> fields;
  while (!bytes.empty()) {
    const std::uint64_t key = take_varint(bytes).value_or(0);
    const auto type = static_cast<WireType>(key % 8);
    std::string_view rest = bytes;
    std::optional<std::uint64_t> size;
    if (type == kVarint && take_varint(rest)) size = bytes.size() - rest.size();
    if (type == kFixed32 || type == kFixed64) size = type == kFixed32 ? 4 : 8;
    if (type == kBlock) size = take_varint(bytes);
    if (key < 8 || !size || *size > bytes.size()) return {};
    fields.push_back({key, std::string(bytes.substr(0, *size))});
    bytes.remove_prefix(*size);
  }
  return fields;
}

bool is_word(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](unsigned char c) { return std::isgraph(c) != 0; });
}

/// Names from all the inputs so far, by the fields that lead to them, so that an operator can become another one.
std::string other_word(std::uint64_t place, const std::string& word, Random& random) {
  static std::vector<std::string> known[251];
  std::vector<std::string>& words = known[place % std::size(known)];
  if (std::ranges::find(words, word) == words.end() && words.size() < 400) words.push_back(word);
  return any_of(words, random);
}

void mutate_block(std::string& block, Random& random) {
  if (random() % 2 == 0) return mutate_in_place(block, random);
  // As a list of varints.
  const size_t at = random() % (block.size() + 1);
  block.replace(at, random() % 2, random() % 4 == 0 ? "" : varint(odd_integer(random)));
}

bool mutate_message(std::string& bytes, std::uint64_t place, Random& random) {
  std::vector<Field> fields = fields_of(bytes);
  if (fields.empty()) return false;
  // Larger fields have more in them to change.
  const size_t first = random() % fields.size();
  const size_t second = random() % fields.size();
  const auto longest = std::ranges::max_element(fields, {}, [](const Field& field) { return field.value.size(); });
  const auto chosen =
      place == 0 && longest->value.size() > bytes.size() / 2
          ? longest
          : fields.begin() +
                static_cast<std::ptrdiff_t>(
                    fields[first].value.size() > fields[second].value.size() && random() % 2 == 0 ? first : second);
  std::string& value = chosen->value;
  place = place * 31 + chosen->key;
  if (const auto action = random() % 32; action == 0) {
    fields.erase(chosen);
  } else if (action == 1) {
    fields.insert(chosen, Field(*chosen));
  } else if (chosen->key % 8 == kVarint) {
    value = varint(odd_integer(random));
  } else if (chosen->key % 8 != kBlock) {
    mutate_in_place(value, random);
  } else if (is_word(value)) {
    value = other_word(place, value, random);
  } else if (!mutate_message(value, place, random)) {
    mutate_block(value, random);
  }
  bytes.clear();
  for (const Field& field : fields) {
    bytes += varint(field.key) + (field.key % 8 == kBlock ? varint(field.value.size()) : "") + field.value;
  }
  return true;
}

}  // namespace

bool mutate_protobuf(std::string& bytes, Random& random) { return mutate_message(bytes, 0, random); }

void mutate_text(std::string& bytes, Random& random) {
  const std::string_view text = std::string_view(bytes).substr(0, bytes.find('\0'));
  const size_t from = random() % (text.size() + 1);
  const auto action = random() % 8;
  if (action == 0) {
    const size_t start = text.find('\n', from);
    const size_t end = start == kNowhere ? start : text.find('\n', start + 1);
    if (end == kNowhere) return;
    const std::string line(text.substr(start, end - start));
    bytes.replace(start, line.size(), random() % 2 == 0 ? "" : line + line);
  } else if (action < 3) {
    const size_t equals = text.find("=\"", from);
    const size_t end = equals == kNowhere ? equals : text.find('"', equals + 2);
    if (end == kNowhere) return;
    const size_t name = text.rfind(' ', equals) + 1;
    const std::string word(text.substr(equals + 2, end - equals - 2));
    const auto place = std::hash<std::string_view>()(text.substr(name, equals - name));
    bytes.replace(equals + 2, word.size(), other_word(place, word, random));
  } else {
    // Most numbers of an IR file are ids, and those of its attributes matter more.
    const size_t attributes = action < 6 ? text.find("<data ", from) : kNowhere;
    const size_t start = text.find_first_of("0123456789", attributes == kNowhere ? from : attributes + random() % 120);
    if (start == kNowhere) return;
    const size_t end = std::min(text.find_first_not_of("0123456789", start), text.size());
    bytes.replace(start, end - start,
                  random() % 12 == 0 ? std::to_string(odd_real(random)) : std::to_string(odd_integer(random)));
  }
}

void mutate_in_place(std::string& bytes, Random& random) {
  constexpr size_t kWidths[] = {1, 4, 4, 4, 8};
  const size_t width = any_of(kWidths, random);
  if (bytes.size() < width) return;
  std::int64_t value = odd_integer(random);
  if (width == 4 && random() % 4 == 0) value = std::bit_cast<std::int32_t>(odd_real(random));
  std::memcpy(bytes.data() + random() % (bytes.size() / width) * width, &value, width);
}

}  // namespace brink::fuzz
