#include "formats/common/encoding/encoder.h"

#include <protozero/pbf_writer.hpp>

namespace brink::formats {

Encoder& Encoder::integer(std::uint32_t number, std::int64_t value) {
  protozero::pbf_writer(bytes_).add_int64(number, value);
  return *this;
}

Encoder& Encoder::real(std::uint32_t number, float value) {
  protozero::pbf_writer(bytes_).add_float(number, value);
  return *this;
}

Encoder& Encoder::text(std::uint32_t number, std::string_view value) {
  protozero::pbf_writer(bytes_).add_bytes(number, value.data(), value.size());
  return *this;
}

Encoder& Encoder::open(std::uint32_t number, std::uint64_t length) {
  bytes_ += static_cast<char>(number << 3 | static_cast<std::uint32_t>(protozero::pbf_wire_type::length_delimited));
  for (int shift = 0; shift < 28; shift += 7) bytes_ += static_cast<char>((length >> shift & 0x7F) | 0x80);
  bytes_ += static_cast<char>(length >> 28);
  return *this;
}

}  // namespace brink::formats
