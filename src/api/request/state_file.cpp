#include "api/request/state_file.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/errors.h"
#include "base/files/mapped_file.h"
#include "base/files/output_file.h"
#include "transform/stream/streaming.h"

namespace brink {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers and elements are stored as they lie in memory");

using Word = std::uint64_t;
constexpr std::string_view kMagic = "BRINKSTA";
constexpr Word kVersion = 1;

/// FNV-1a, 64 bits.
Word checksum(std::string_view bytes) {
  Word hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

void append_word(std::string& bytes, Word word) { bytes.append(reinterpret_cast<const char*>(&word), sizeof word); }

void append_block(std::string& bytes, std::string_view block) {
  append_word(bytes, block.size());
  bytes += block;
}

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  Word word() {
    Word value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view block() { return take(word()); }

 private:
  std::string_view take(Word count) {
    if (count > rest_.size()) throw InvalidArgument("the state file is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

NamedTensor read_state(Cursor& cursor) {
  std::string name(cursor.block());
  const auto type = parse_element_type(cursor.block());
  if (!type) throw InvalidArgument("state '{}' has an unknown element type", name);
  Ints shape;
  for (Word rank = cursor.word(); rank > 0; --rank) shape.push_back(static_cast<int64_t>(cursor.word()));
  return {std::move(name),
          Tensor::copy_of(*type, std::move(shape), std::as_bytes(std::span<const char>(cursor.block())))};
}

}  // namespace

void write_state_file(const std::string& path, std::span<const NamedTensor> states) {
  std::string bytes(kMagic);
  append_word(bytes, kVersion);
  append_word(bytes, states.size());
  for (const auto& [name, value] : states) {
    append_block(bytes, name);
    append_block(bytes, to_string(value.type()));
    append_word(bytes, value.rank());
    for (const int64_t size : value.shape()) append_word(bytes, static_cast<Word>(size));
    append_block(bytes, {reinterpret_cast<const char*>(value.data()), value.size_bytes()});
  }
  append_word(bytes, checksum(bytes));

  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

std::vector<NamedTensor> read_state_file(const std::string& path) {
  const MappedFile file = MappedFile::open(path);
  const std::string_view bytes = file.bytes();
  if (!bytes.starts_with(kMagic)) {
    throw InvalidArgument("expected a file that save_state() wrote, but this one {}",
                          bytes.empty() ? "is empty" : format("does not begin with {}", kMagic));
  }
  Cursor cursor(bytes.substr(kMagic.size()));
  if (const Word version = cursor.word(); version != kVersion) {
    throw Unsupported("the state file has version {}, but this brink reads version {}", version, kVersion);
  }
  const size_t end = bytes.size() - sizeof(Word);
  if (Cursor(bytes.substr(end)).word() != checksum(bytes.substr(0, end))) {
    throw InvalidArgument("the state file is damaged or cut short: its checksum does not match");
  }
  std::vector<NamedTensor> states;
  for (Word count = cursor.word(); count > 0; --count) states.push_back(read_state(cursor));
  return states;
}

std::vector<NamedTensor> migrated(std::vector<NamedTensor> saved, std::span<const StateSpec> states) {
  for (const StateSpec& state : states) {
    if (is_float(state.initial.type()) || std::ranges::count(saved, state.name, &NamedTensor::name) > 0) continue;
    // Each goes on as that model did: past the warm-up, with no filler, and with a loop's integer at its start.
    if (state.name == stream::kStepState) {
      saved.push_back({state.name, Tensor::of<std::int32_t>({1}, {stream::kMostCount})});
    } else if (state.name.ends_with(".filler") || state.name.find("/variable_") != std::string::npos) {
      saved.push_back({state.name, state.initial});
    }
  }
  return saved;
}

}  // namespace brink
