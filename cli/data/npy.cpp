#include "data/npy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/integers.h"
#include "base/limits.h"
#include "data/bytes.h"

namespace brink::cli {
namespace {

using enum ElementType;
constexpr std::array<std::pair<std::string_view, ElementType>, 12> kTypeCodes{{{"f4", f32},
                                                                               {"f8", f64},
                                                                               {"f2", f16},
                                                                               {"i1", i8},
                                                                               {"i2", i16},
                                                                               {"i4", i32},
                                                                               {"i8", i64},
                                                                               {"u1", u8},
                                                                               {"u2", u16},
                                                                               {"u4", u32},
                                                                               {"u8", u64},
                                                                               {"b1", boolean}}};
constexpr size_t kHeaderAlignment = 64;

/// What follows `key` and its colon in the header, a Python dictionary.
std::string_view entry(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) throw InvalidArgument("its .npy header is damaged: expected '{}' in it", key);
  return trim(header.substr(colon + 1));
}

ElementType element_type(std::string_view code) {
  for (const auto& [known, type] : kTypeCodes) {
    if (code == known) return type;
  }
  if (code.starts_with('O')) {
    throw InvalidArgument("it holds pickled Python objects, where numbers are expected\n  hint: save plain arrays");
  }
  throw InvalidArgument("it holds elements of NumPy type '{}', where floats, integers or booleans are expected", code);
}

Ints parse_shape(std::string_view text) {
  const size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) throw InvalidArgument("its .npy header has no shape");
  Ints shape;
  for (std::string item : split(text.substr(1, end - 1), ',')) {
    if (item.ends_with('L')) item.pop_back();  // Python 2.
    if (trim(item).empty()) continue;
    const auto size = parse_integer(item);
    if (!size || *size < 0 || shape.size() == limits::kRank) {
      throw InvalidArgument("its shape {} is not valid", text.substr(0, end + 1));
    }
    shape.push_back(*size);
  }
  return shape;
}

void copy_from_fortran_order(std::string_view data, Tensor& tensor) {
  const Ints& shape = tensor.shape();
  const Ints reversed(shape.rbegin(), shape.rend());
  const Ints strides = row_major_strides(shape);
  const size_t width = size_of(tensor.type());
  Ints index(shape.size());
  for (size_t from = 0; from < data.size(); from += width, brink::advance(index, reversed)) {
    int64_t to = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) to += index[shape.size() - 1 - axis] * strides[axis];
    std::memcpy(tensor.data() + to * width, data.data() + from, width);
  }
}

}  // namespace

size_t NpyLayout::data_bytes() const { return checked_multiply(product(shape), static_cast<int64_t>(size_of(type))); }

void NpyLayout::check_stored(std::uint64_t file_bytes) const {
  if (data_bytes() <= file_bytes - data_offset) return;
  throw InvalidArgument("it is cut short: {}{} takes {} bytes, but {} are stored", type, shape, data_bytes(),
                        file_bytes - data_offset);
}

NpyLayout read_npy_layout(std::string_view bytes) {
  if (!bytes.starts_with(kNpyMagic)) throw InvalidArgument("it does not begin as an .npy array does");
  const std::uint64_t version = little_endian(bytes, kNpyMagic.size(), 1);
  if (version < 1 || version > 3) throw InvalidArgument("it has .npy version {}, where 1 to 3 is expected", version);
  const size_t length_at = kNpyMagic.size() + 2;
  const size_t header_at = length_at + (version == 1 ? 2 : 4);
  const std::string_view header = part_of(bytes, header_at, little_endian(bytes, length_at, header_at - length_at));

  const std::string_view descr = entry(header, "descr");
  if (descr.size() < 3 || descr[0] == '[') throw InvalidArgument("it holds records, where numbers are expected");
  return {element_type(descr.substr(2, descr.find(descr[0], 2) - 2)), parse_shape(entry(header, "shape")),
          entry(header, "fortran_order").starts_with("True"), descr[1] == '>', header_at + header.size()};
}

Tensor read_npy(std::string_view bytes) {
  const NpyLayout layout = read_npy_layout(bytes);
  return npy_elements(layout, part_of(bytes, layout.data_offset, layout.data_bytes()));
}

Tensor npy_elements(const NpyLayout& layout, std::string_view data) {
  const size_t width = size_of(layout.type);
  Tensor tensor(layout.type, layout.shape);
  if (layout.is_fortran_order) {
    copy_from_fortran_order(data, tensor);
  } else {
    std::memcpy(tensor.data(), data.data(), data.size());
  }
  std::byte* const end = tensor.data() + data.size();
  if (layout.is_big_endian) {
    for (std::byte* element = tensor.data(); element != end; element += width) std::reverse(element, element + width);
  }
  if (layout.type == boolean)
    std::replace_if(tensor.data(), end, [](std::byte b) { return b != std::byte{0}; }, std::byte{1});
  return tensor;
}

LongInput open_elements(const DiskFile& file, const NpyLayout& layout) {
  layout.check_stored(file.size());
  const auto whole = [=] { return npy_elements(layout, file.part(layout.data_offset, layout.data_bytes())); };
  const auto frames = [=](size_t axis, int64_t first, int64_t count) {
    NpyLayout part = layout;
    part.shape[axis] = count;
    // The frames are one run of bytes in each of the lines that the slower axes make.
    const std::span shape(layout.shape);
    const int64_t inner = product(layout.is_fortran_order ? shape.first(axis) : shape.subspan(axis + 1));
    const size_t frame_bytes = inner * size_of(layout.type);
    const size_t run = count * frame_bytes;
    std::string bytes(part.data_bytes(), '\0');
    for (size_t line = 0; line * run < bytes.size(); ++line) {
      file.read(layout.data_offset + (line * shape[axis] + first) * frame_bytes, {&bytes[line * run], run});
    }
    return npy_elements(part, bytes);
  };
  return {layout.type, layout.shape, whole, frames};
}

std::string npy_header(ElementType type, const Ints& shape) {
  const auto code = std::find_if(kTypeCodes.begin(), kTypeCodes.end(), [&](auto pair) { return pair.second == type; });
  if (code == kTypeCodes.end()) throw Unsupported("NumPy has no type for {}", type);
  std::string sizes;
  for (const int64_t size : shape) sizes += format("{},", size);
  std::string text = format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                            size_of(type) == 1 ? '|' : '<', code->first, sizes);
  const size_t unpadded = kNpyMagic.size() + 4 + text.size() + 1;
  text += std::string(round_up(unpadded, kHeaderAlignment) - unpadded, ' ') + '\n';

  std::string header(kNpyMagic);
  append_little_endian(header, 1, 2);
  append_little_endian(header, text.size(), 2);
  return header + text;
}

}  // namespace brink::cli
