// Netpbm's own library is partly under the GPL, and the other ones lose the low bits of 16.
#include <charconv>

#include "base/text.h"
#include "data/bytes.h"
#include "data/pictures/pixels.h"

namespace brink::cli {
namespace {

constexpr std::string_view kPnmGap = "# \t\n\v\f\r";

void skip_pnm_comment(std::string_view& text) {
  if (text.starts_with('#')) text.remove_prefix(std::min(text.size(), text.find_first_of("\r\n")));
}

void skip_pnm_gap(std::string_view& text) {
  for (skip_pnm_comment(text); !text.empty() && kPnmGap.find(text[0]) != std::string_view::npos;
       skip_pnm_comment(text)) {
    text.remove_prefix(1);
  }
}

/// A plain bitmap needs no gap between its digits.
int take_pnm_number(std::string_view& text, bool is_one_digit = false) {
  skip_pnm_gap(text);
  if (text.empty()) throw_bad_picture("it is cut short");
  const std::string_view word = text.substr(0, is_one_digit ? 1 : text.find_first_of(kPnmGap));
  int number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size() || number < 0) {
    throw_bad_picture(format("it has '{}' where a whole number is expected", word.substr(0, 20)));
  }
  text.remove_prefix(word.size());
  return number;
}

}  // namespace

Pixels decode_pnm(std::string_view bytes) {
  const int kind = bytes[1] - '1';
  const bool is_text = kind < 3;
  const bool is_bits = kind % 3 == 0;
  std::string_view rest = bytes.substr(2);
  const int64_t width = take_pnm_number(rest);
  const int64_t height = take_pnm_number(rest);
  const int largest = is_bits ? 1 : take_pnm_number(rest);
  if (largest < 1 || largest > UINT16_MAX) throw_bad_picture(format("its largest value is given as {}", largest));
  Pixels pixels = blank_pixels(width, height, kind % 3 == 2 ? 3 : 1, std::max(largest, UINT8_MAX));

  const size_t size = size_of(pixels.values.type());
  const int64_t bytes_in_row = (width + 7) / 8;
  if (!is_text) {
    const size_t needed = is_bits ? height * bytes_in_row : pixels.values.size_bytes();
    skip_pnm_comment(rest);
    const size_t gap = rest.starts_with("\r\n") && rest.size() == needed + 2 ? 2 : 1;
    rest = part_of(rest, gap, needed);
  }
  for (int64_t i = 0; i < pixels.values.size(); ++i) {
    const int64_t value = is_text   ? take_pnm_number(rest, is_bits)
                          : is_bits ? rest[i / width * bytes_in_row + i % width / 8] >> (7 - i % width % 8) & 1
                                    : static_cast<int64_t>(big_endian(rest, i * size, size));
    if (value > largest) throw_bad_picture(format("it holds {}, and its largest value is given as {}", value, largest));
    if (size == 2) {
      pixels.values.values<std::uint16_t>()[i] = value;
    } else {
      pixels.values.values<std::uint8_t>()[i] = ((is_bits ? 1 - value : value) * UINT8_MAX + largest / 2) / largest;
    }
  }
  if (is_text) skip_pnm_gap(rest);
  if (is_text && !rest.empty()) throw_bad_picture(format("it has more values than {}x{} pixels", width, height));
  return pixels;
}

}  // namespace brink::cli
