#include "formats/ir/tensors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/half.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "formats/ir/element_types.h"

namespace brink::formats::ir {
namespace {

constexpr std::string_view kStampPrefix = "brink-weights-1:";
constexpr size_t kStampDigits = 16;

std::string_view stamp_in(std::string_view bytes) {
  if (bytes.size() < kStampPrefix.size() + kStampDigits) return {};
  bytes.remove_prefix(bytes.size() - kStampPrefix.size() - kStampDigits);
  return bytes.starts_with(kStampPrefix) ? bytes.substr(kStampPrefix.size()) : std::string_view();
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes()};
}

/// How far into the file the constants reach.
int64_t bytes_needed(const Layers& layers) {
  int64_t end = 0;
  for (const Layer& layer : layers) {
    for (const Subnetwork& body : layer.bodies) end = std::max(end, bytes_needed(body.layers));
    end = std::max(end, bytes_needed(layer.blobs));
    if (!layer.is("Const") && !layer.is("Constant")) continue;
    try {
      const int64_t offset = layer.data.integer("offset");
      const int64_t size = layer.data.integer("size");
      if (offset < 0 || size < 0) throw InvalidModel("its offset or size is negative");
      end = std::max(end, checked_add(offset, size));
    } catch (const Error& error) {
      throw with_context(error, format("layer '{}'", layer.name));
    }
  }
  return end;
}

/// A float of a sign, `exponent_bits` and `mantissa_bits`, with no infinities.
double small_float(unsigned code, int exponent_bits, int mantissa_bits) {
  const int exponent = static_cast<int>(code >> mantissa_bits) & ((1 << exponent_bits) - 1);
  const double fraction = std::ldexp(code & ((1U << mantissa_bits) - 1), -mantissa_bits);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double size = std::ldexp(fraction + (exponent > 0 ? 1 : 0), std::max(exponent, 1) - bias);
  return (code >> (exponent_bits + mantissa_bits)) != 0 ? -size : size;
}

/// The sixteen levels of 4-bit NormalFloat: quantiles of the normal distribution, scaled to [-1, 1].
constexpr std::array<double, 16> kNormalFloats = {
    -1.0,       -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0,
    0.07958030, 0.16093020,  0.24611230,  0.33791524,  0.44070983,  0.56261700,  0.72295684,  1.0};
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A type that only constants have. Each code stands for one value of a wider type.
struct CodedType {
  std::string_view name;
  int bits;
  ElementType widened;
  double (*value)(unsigned code);
};

double as_unsigned(unsigned code) { return code; }

constexpr CodedType kCodedTypes[] = {
    {"u1", 1, ElementType::u8, as_unsigned},
    {"u2", 2, ElementType::u8, as_unsigned},
    {"u4", 4, ElementType::u8, as_unsigned},
    {"i4", 4, ElementType::i8, [](unsigned code) { return code - (code < 8 ? 0.0 : 16.0); }},
    {"nf4", 4, ElementType::f32, [](unsigned code) { return kNormalFloats[code]; }},
    {"f4e2m1", 4, ElementType::f32, [](unsigned code) { return small_float(code, 2, 1); }},
    {"f8e4m3", 8, ElementType::f32, [](unsigned code) { return code % 128 == 127 ? kNaN : small_float(code, 4, 3); }},
    {"f8e5m2", 8, ElementType::f32,
     [](unsigned code) -> double { return f16_to_float(static_cast<std::uint16_t>(code << 8)); }},
    {"f8e8m0", 8, ElementType::f32, [](unsigned code) { return code == 255 ? kNaN : std::exp2(code - 127.0); }},
};

Tensor decoded(const CodedType& type, Ints shape, std::string_view bytes) {
  std::vector<double> values(size_t{1} << type.bits);
  for (unsigned code = 0; code < values.size(); ++code) values[code] = type.value(code);
  const Tensor table = from_reals(type.widened, {std::ssize(values)}, values);
  const size_t width = size_of(type.widened);

  Tensor tensor(type.widened, std::move(shape));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t bit = i * type.bits;
    // Single bits fill a byte from the top, and wider codes from the bottom.
    const int64_t shift = type.bits == 1 ? 7 - bit % 8 : bit % 8;
    const size_t code = (static_cast<unsigned char>(bytes[bit / 8]) >> shift) & (values.size() - 1);
    std::copy_n(table.data() + code * width, width, tensor.data() + i * width);
  }
  return tensor;
}

}  // namespace

std::string weights_path(const std::string& xml_path) {
  const size_t dot = xml_path.find_last_of("./");
  return (dot != std::string::npos && xml_path[dot] == '.' ? xml_path.substr(0, dot) : xml_path) + ".bin";
}

WeightsReader::WeightsReader(const std::string& path, const Document& document) {
  const int64_t needed = bytes_needed(document.layers);
  if (needed == 0) return;
  try {
    file_ = MappedFile::open(path);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::io) throw;
    throw IoError(
        "its weights are missing: {}\n  hint: an IR model is two files; keep the .bin beside the .xml, with the same "
        "stem",
        error);
  }
  if (std::ssize(file_.bytes()) < needed) {
    throw InvalidModel(
        "its weights are cut short: {} has {} bytes, and the model needs {}\n"
        "  hint: copy the .bin again, and check that it is this model's and not a Git LFS pointer",
        path, file_.bytes().size(), needed);
  }
  if (stamp_in(file_.bytes()) != document.weights_stamp) {
    throw InvalidModel(
        "{} is not the weights file that was written with it\n"
        "  hint: convert the model again, or copy both files from one conversion",
        path);
  }
}

Tensor WeightsReader::read(const Layer& constant) const {
  const Shape declared = constant.data.shape("shape");
  if (!declared.is_static()) throw InvalidModel("a constant has the shape {}", declared);
  const Ints shape = declared.sizes();
  const std::string type = constant.data.word("element_type");
  const auto stored = [&](int64_t bits) {
    const int64_t needed = ceil_div(checked_multiply(product(shape), bits), 8);
    const int64_t size = constant.data.integer("size");
    if (size < needed) throw InvalidModel("{}{} takes {} bytes, but its size is {}", type, shape, needed, size);
    return file_.bytes().substr(constant.data.integer("offset"), needed);
  };
  if (const auto element = parse_type(type)) {
    return file_.tensor(*element, shape, stored(8 * static_cast<int64_t>(size_of(*element))));
  }
  for (const CodedType& coded : kCodedTypes) {
    if (coded.name == type) return decoded(coded, shape, stored(coded.bits));
  }
  constant.data.refuse("element_type");
}

Attributes WeightsWriter::place(const Tensor& tensor, const OutputPort* nibbles) {
  const std::string_view bytes = bytes_of(tensor);
  const Hash128 hash = hash_bytes(bytes);
  // The lists of axes and sizes that make up most constants are not worth a cache line each.
  const size_t alignment = bytes.size() >= kAlignment ? kAlignment : sizeof(int64_t);
  const auto [first, last] = by_hash_.equal_range(hash);
  auto same =
      std::find_if(first, last, [&](const auto& entry) { return bytes_of(placed_[entry.second].tensor) == bytes; });
  if (same == last) {
    same = by_hash_.emplace(hash, placed_.size());
    placed_.push_back({tensor, (end_ + alignment - 1) / alignment * alignment});
    end_ = placed_.back().offset + bytes.size();
    digest_ = hash_bytes(format("{} {} {}", digest_, hash, end_));
  }
  const std::string_view nibble_type = nibbles != nullptr && nibbles->element == ElementType::i8 ? "i4" : "u4";
  return {{"element_type", nibbles != nullptr ? nibble_type : type_text(tensor.type())},
          {"shape", nibbles != nullptr ? nibbles->shape.sizes() : Ints(tensor.shape())},
          {"offset", placed_[same->second].offset},
          {"size", bytes.size()}};
}

std::string WeightsWriter::stamp() const { return to_string(digest_).substr(0, kStampDigits); }

void WeightsWriter::write(OutputFile& file) const {
  for (const Placed& placed : placed_) {
    file.write(std::string(placed.offset - file.size(), '\0'));
    file.write(placed.tensor);
  }
  file.write(std::string(kStampPrefix) + stamp());
}

}  // namespace brink::formats::ir
