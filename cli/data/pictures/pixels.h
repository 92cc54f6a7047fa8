#pragma once

#include <string_view>

#include "brink/tensor.h"

namespace brink::cli {

/// A picture as it is stored.
struct Pixels {
  /// u8 or u16, as [H,W,C]. The channels are gray or RGB, and then perhaps alpha.
  Tensor values;
  /// The value of full brightness.
  int white = 255;
  /// As EXIF numbers them, from 1 to 8.
  int orientation = 1;
};

/// Throws unless a picture of this size may be decoded or made.
void check_picture_size(std::int64_t width, std::int64_t height);
/// Black, with 16 bits if `white` needs them.
Pixels blank_pixels(std::int64_t width, std::int64_t height, int channels, int white = 255);
/// `block` begins with "Exif". Without a valid entry the picture is upright, as viewers show it.
int exif_orientation(std::string_view block);
[[noreturn]] void throw_bad_picture(std::string_view cause);

Pixels decode_gif(std::string_view bytes);
Pixels decode_jpeg(std::string_view bytes);
Pixels decode_png(std::string_view bytes);
Pixels decode_pnm(std::string_view bytes);

/// BMP and TGA.
bool is_bitmap(std::string_view bytes);
Pixels decode_bitmap(std::string_view bytes);

}  // namespace brink::cli
