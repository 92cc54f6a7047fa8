#pragma once

#include <string>
#include <string_view>

#include "data/disk_file.h"
#include "data/long_tensors.h"

namespace brink::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::uint64_t kLongestNpyHeader = 1 << 16;

/// What the header of an .npy array says.
struct NpyLayout {
  ElementType type = ElementType::f32;
  std::vector<std::int64_t> shape;
  bool is_fortran_order = false;
  bool is_big_endian = false;
  std::size_t data_offset = 0;

  std::size_t data_bytes() const;
  /// Throws InvalidArgument unless a file of that size holds all the elements.
  void check_stored(std::uint64_t file_bytes) const;
};
/// `bytes` need hold only the header.
NpyLayout read_npy_layout(std::string_view bytes);
/// `data` holds exactly the elements.
Tensor npy_elements(const NpyLayout& layout, std::string_view data);

/// Reads NumPy's format in any version, order and byte order. Throws InvalidArgument for anything but plain numbers.
Tensor read_npy(std::string_view bytes);
/// The elements of a file, read when they are asked for.
LongInput open_elements(const DiskFile& file, const NpyLayout& layout);
/// What comes before a tensor's own bytes in its .npy file.
std::string npy_header(ElementType type, const Ints& shape);

}  // namespace brink::cli
