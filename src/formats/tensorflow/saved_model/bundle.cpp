#include "formats/tensorflow/saved_model/bundle.h"

#include <bit>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "formats/common/encoding/wire.h"
#include "formats/tensorflow/model.h"

namespace brink::formats::tensorflow {
namespace {

/// The fields of BundleHeaderProto, which is the entry without a name, and of BundleEntryProto.
enum HeaderField : std::uint8_t { kShardCount = 1, kIsBigEndian };
enum EntryField : std::uint8_t { kEntryType = 1, kEntryShape, kShard, kOffset, kSize, kChecksum, kParts };

constexpr std::string_view kCopyAgain = "hint: copy or export the SavedModel again, with all of its folder 'variables'";

/// In TensorFlow's OrderedCode: as many one bits as there are bytes, and then the number, which is -1 or more.
std::string ordered_integer(int64_t value) {
  if (value < 0) return "\x7f";
  const auto length = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value)) / 7 + 1);
  const std::uint64_t code = static_cast<std::uint64_t>(value) | (((std::uint64_t{1} << length) - 1) << (7 * length));
  std::string bytes;
  for (int byte = length - 1; byte >= 0; --byte) bytes += static_cast<char>(code >> (8 * byte));
  return bytes;
}

/// The name under which a part is stored: a zero, the tensor's name, its rank, and each axis' start and length.
std::string name_of_part(const BundleKey& key) {
  const std::vector<std::string> ranges = split(key.part.substr(key.part.rfind(' ') + 1), ':');
  std::string name = '\0' + key.name + std::string("\0\1\1", 3) + static_cast<char>(ranges.size());
  for (const std::string& range : ranges) {
    for (const std::string& text : split(range == "-" ? "0,-1" : range, ',')) {
      const std::optional<int64_t> number = parse_integer(text);
      if (!number || *number > limits::kTensorBytes) throw InvalidModel("'{}' names no part of a tensor", key.part);
      name += ordered_integer(*number);
    }
  }
  return name;
}

std::uint32_t stored_checksum(std::string_view entry) {
  for (const wire::Field& field : wire::Message(entry)) {
    if (field.number() == kChecksum) return field.fixed32();
  }
  return 0;
}

}  // namespace

Bundle::Bundle(MappedFile index) : index_(std::move(index)) {
  int64_t count = 0;
  try {
    entries_ = parse_sorted_table(index_.bytes());
    if (!entries_.contains("")) throw InvalidModel("the file is damaged: it has no header");
    if (integer_of(entries_[""], kIsBigEndian) != 0) throw Unsupported("it was saved on a big-endian machine");
    count = integer_of(entries_[""], kShardCount);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::invalid_model) throw with_context(error, index_.path());
    throw InvalidModel("{}: {}\n  {}", index_.path(), error, kCopyAgain);
  }
  const std::string prefix = index_.path().substr(0, index_.path().rfind('.'));
  for (int64_t shard = 0; shard < count; ++shard) {
    try {
      shards_.push_back(MappedFile::open(format("{}.data-{:05}-of-{:05}", prefix, shard, count)));
    } catch (const Error& error) {
      throw IoError("{}\n  {}", error, kCopyAgain);
    }
  }
}

std::vector<std::string> Bundle::paths() const {
  std::vector<std::string> paths{index_.path()};
  for (const MappedFile& shard : shards_) paths.push_back(shard.path());
  return paths;
}

std::string_view Bundle::entry_for(const BundleKey& key) const {
  // A part that covers the whole tensor is stored as the whole.
  auto found = key.part.empty() ? entries_.end() : entries_.find(name_of_part(key));
  if (found == entries_.end()) found = entries_.find(key.name);
  if (found == entries_.end()) throw InvalidModel("{} has no tensor '{}'\n  {}", index_.path(), key.name, kCopyAgain);
  if (!bytes_of(found->second, kParts).empty()) {
    throw Unsupported("'{}' is saved in other parts than the model reads; save it without a sharding policy", key.name);
  }
  return found->second;
}

Tensor Bundle::tensor(const BundleKey& key) const {
  const std::string_view entry = entry_for(key);
  const auto stored = static_cast<DataType>(integer_of(entry, kEntryType));
  const ElementType type = is_complex(stored) ? part_type(stored) : supported_type(stored);
  const Shape shape = parse_shape(bytes_of(entry, kEntryShape));
  const auto shard = static_cast<std::uint64_t>(integer_of(entry, kShard));
  if (!shape.is_static() || shard >= shards_.size()) {
    throw InvalidModel("{} is damaged: it puts '{}' in shard {} with the shape {}", index_.path(), key.name, shard,
                       shape);
  }
  const MappedFile& file = shards_[shard];
  const auto offset = static_cast<std::uint64_t>(integer_of(entry, kOffset));
  const auto size = static_cast<std::uint64_t>(integer_of(entry, kSize));
  if (offset > file.bytes().size() || size > file.bytes().size() - offset) {
    throw InvalidModel("{} is cut short: it has {} bytes, and '{}' takes {} from {} on\n  {}", file.path(),
                       file.bytes().size(), key.name, size, offset, kCopyAgain);
  }
  Ints sizes = shape.sizes();
  if (is_complex(stored)) sizes.push_back(2);
  const Tensor tensor =
      file.tensor(type == ElementType::boolean ? ElementType::u8 : type, sizes, file.bytes().substr(offset, size));
  if (masked_checksum({reinterpret_cast<const char*>(tensor.data()), size}) != stored_checksum(entry)) {
    throw InvalidModel("{} is damaged: the checksum of '{}' is wrong\n  {}", file.path(), key.name, kCopyAgain);
  }
  return converted(tensor, type);
}

}  // namespace brink::formats::tensorflow
