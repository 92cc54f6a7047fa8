#include "formats/onnx/tensors.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "formats/common/encoding/wire.h"
#include "formats/onnx/external_files.h"
#include "formats/onnx/model.h"

namespace brink::formats::onnx {
namespace {

using enum ElementType;

constexpr std::array<std::pair<int64_t, ElementType>, 13> kElementTypes{{
    {1, f32},
    {2, u8},
    {3, i8},
    {4, u16},
    {5, i16},
    {6, i32},
    {7, i64},
    {9, boolean},
    {10, f16},
    {11, f64},
    {12, u32},
    {13, u64},
    {16, bf16},
}};
constexpr int64_t kUint4 = 21;
constexpr int64_t kInt4 = 22;

void check_sizes(const Ints& sizes) {
  if (sizes.size() > limits::kRank) throw Unsupported("rank {} is past the limit of {}", sizes.size(), limits::kRank);
  if (std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 0; })) {
    throw InvalidModel("a stored tensor has the shape {}", sizes);
  }
}

/// With links followed; empty if there is no such file.
std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  return resolved ? resolved.get() : "";
}

/// With its closing slash.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

bool is_below(const std::string& path, const std::string& folder) {
  return !folder.empty() && path.starts_with(folder.ends_with('/') ? folder : folder + "/");
}

}  // namespace

std::string describe_data_type(int64_t data_type) {
  if (data_type == 8) return "strings";
  if (data_type == 14 || data_type == 15) return "complex numbers";
  if ((data_type >= 17 && data_type <= 20) || data_type == 24) return "8-bit floats";
  if (data_type == kUint4 || data_type == kInt4) return "4-bit integers";
  return format("ONNX data type {}", data_type);
}

std::optional<ElementType> find_element_type(int64_t data_type) {
  for (const auto& [code, type] : kElementTypes) {
    if (code == data_type) return type;
  }
  return std::nullopt;
}

ElementType element_type(int64_t data_type) {
  if (const auto type = find_element_type(data_type)) return *type;
  throw Unsupported("brink has no tensors of {}", describe_data_type(data_type));
}

int64_t data_type(ElementType type) {
  return std::find_if(kElementTypes.begin(), kElementTypes.end(), [&](auto row) { return row.second == type; })->first;
}

int64_t data_type(const Nibbles& nibbles) { return nibbles.type() == i8 ? kInt4 : kUint4; }

struct TensorLoader::Stored {
  std::string_view name;
  Ints sizes;
  int64_t data_type = 0;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  Ints integers;
  bool is_external = false;
  std::map<std::string, std::string> external;

  explicit Stored(std::string_view encoded) {
    for (const wire::Field& field : wire::Message(encoded)) {
      const std::uint32_t number = field.number();
      if (number == 1) field.append_to(sizes);
      if (number == 2) data_type = field.integer();
      if (number == 3) throw Unsupported("brink does not read tensors that are stored in segments");
      if (number == 4) field.append_to(floats);
      if (number == 5 || number == 7 || number == 11) field.append_to(integers);
      if (number == 8) name = field.bytes();
      if (number == 9 && !field.bytes().empty()) raw = field.bytes();
      if (number == 10) field.append_to(doubles);
      if (number == 13) external.insert(parse_entry(field.bytes()));
      if (number == 14) is_external = field.integer() == 1;
    }
  }

  std::string entry(const std::string& key) const { return external.contains(key) ? external.at(key) : ""; }

  int64_t byte_count(const std::string& key, int64_t fallback) const {
    const auto count = external.contains(key) ? parse_integer(entry(key)) : fallback;
    if (!count || *count < 0) throw InvalidModel("its external {} is '{}'", key, entry(key));
    return *count;
  }
};

const MappedFile& TensorLoader::external_file(const std::string& location) {
  if (const auto found = external_files_.find(location); found != external_files_.end()) return found->second;
  if (!file_.has_folder()) {
    throw IoError(
        "its data is in the file '{}', but a model that is given as bytes has no folder to find that in\n"
        "  hint: read the model from its path; in C++, you may also give the bytes a path with a folder",
        location);
  }
  const auto refuse = [&] {
    throw InvalidModel(
        "its data is said to be in '{}', which is not a file in the model's folder\n"
        "  hint: brink reads external data only from there and below",
        location);
  };
  const auto steps = split(location, '/');
  if (steps[0].empty() || std::count(steps.begin(), steps.end(), "..") > 0) refuse();
  const std::string folder = folder_of(file_.path());
  const std::string path = folder + location;
  const std::string real = real_path(path);
  if (real.empty()) {
    throw IoError("its data is in '{}', which is missing\n  hint: keep that file beside the model", path);
  }
  // Download caches make both files links into one other folder.
  const bool is_near = is_below(real, real_path(folder + ".")) || is_below(real, folder_of(real_path(file_.path())));
  struct stat status{};
  if (!is_near || stat(real.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) refuse();
  const MappedFile data = MappedFile::open(path);
  if (!stamps_) stamps_ = expected_stamps(file_);
  if (stamps_->contains(location)) require_stamp(data, stamps_->at(location));
  return external_files_[location] = data;
}

Tensor TensorLoader::load_elements(const Stored& stored, ElementType type, Ints shape) {
  const int64_t count = product(shape);
  if (stored.is_external) {
    const MappedFile& file = external_file(stored.entry("location"));
    const int64_t offset = stored.byte_count("offset", 0);
    const int64_t length = stored.byte_count("length", checked_multiply(count, static_cast<int64_t>(size_of(type))));
    if (checked_add(offset, length) > std::ssize(file.bytes())) {
      throw InvalidModel("'{}' is truncated: it has {} bytes, but the tensor ends at {}", file.path(),
                         file.bytes().size(), offset + length);
    }
    return count == 0 ? Tensor(type, shape) : file.tensor(type, shape, file.bytes().substr(offset, length));
  }
  if (stored.raw) return file_.tensor(type, std::move(shape), *stored.raw);

  const size_t given = type == f32   ? stored.floats.size()
                       : type == f64 ? stored.doubles.size()
                                     : stored.integers.size();
  if (static_cast<int64_t>(given) != count) {
    throw InvalidModel("a tensor of {}{} has {} elements, but {} are stored", type, shape, count, given);
  }
  if (type == f32) return Tensor::of(std::move(shape), stored.floats);
  if (type == f64) return Tensor::of(std::move(shape), stored.doubles);
  if (!is_float(type)) return from_integers(type, std::move(shape), stored.integers);
  const Tensor bits = from_integers(u16, shape, stored.integers);
  return Tensor::wrap(type, std::move(shape), bits.data(), bits.owner());
}

Tensor TensorLoader::load(std::string_view encoded, bool keeps_packed) {
  const Stored stored(encoded);
  try {
    check_sizes(stored.sizes);
    if (stored.data_type != kUint4 && stored.data_type != kInt4) {
      return load_elements(stored, element_type(stored.data_type), stored.sizes);
    }
    Tensor packed = load_elements(stored, u8, {ceil_div(product(stored.sizes), 2)});
    const Nibbles nibbles{stored.sizes,
                          stored.data_type == kInt4 ? Nibbles::Coding::twos_complement : Nibbles::Coding::plain};
    if (!keeps_packed || packed.size() == 0) return widened_.emplace_back(nibbles.unpacked(packed));
    // Tensors in an external file may share their bytes.
    if (const Nibbles* known = nibbles_of(packed); known != nullptr && *known != nibbles) packed = packed.clone();
    packed_.try_emplace(packed.data(), packed, nibbles);
    return packed;
  } catch (const Error& error) {
    if (stored.name.empty()) throw;
    throw with_context(error, format("tensor '{}'", stored.name));
  }
}

Tensor TensorLoader::load_sparse(std::string_view encoded) {
  Tensor values;
  Tensor indices;
  Ints sizes;
  for (const wire::Field& field : wire::Message(encoded)) {
    if (field.number() == 1) values = load(field.bytes());
    if (field.number() == 2) indices = load(field.bytes());
    if (field.number() == 3) field.append_to(sizes);
  }
  check_sizes(sizes);
  // Each value has either one position in the flattened tensor, or a row of coordinates.
  const Ints bounds = indices.rank() == 2 ? sizes : Ints{product(sizes)};
  if (!values || !indices || indices.size() != values.size() * std::ssize(bounds)) {
    throw InvalidModel("a sparse tensor's values and indices do not match");
  }
  Tensor dense(values.type(), sizes);
  const Ints coordinates = to_integers(indices);
  const size_t width = size_of(values.type());
  auto coordinate = coordinates.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      if (*coordinate < 0 || *coordinate >= bound) {
        throw InvalidModel("the index {} is outside a sparse tensor of shape {}", *coordinate, sizes);
      }
      position = position * bound + *coordinate++;
    }
    std::memcpy(dense.data() + position * width, values.data() + i * width, width);
  }
  return dense;
}

bool TensorLoader::is_widened(const Tensor& tensor) const {
  return std::any_of(widened_.begin(), widened_.end(), [&](const Tensor& t) { return t.data() == tensor.data(); });
}

const Nibbles* TensorLoader::nibbles_of(const Tensor& tensor) const {
  const auto found = packed_.find(tensor.data());
  return found != packed_.end() ? &found->second.second : nullptr;
}

}  // namespace brink::formats::onnx
