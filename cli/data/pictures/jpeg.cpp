#include <algorithm>
#include <array>
#include <cstdio>

// After <cstdio>, and in this order.
#include <jpeglib.h>
//
#include <jerror.h>

#include "data/pictures/pixels.h"

namespace brink::cli {
namespace {

[[noreturn]] void throw_jpeg_error(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  jpeg->err->format_message(jpeg, text.data());
  throw_bad_picture(text.data());
}

/// After most of its warnings, libjpeg would go on with pixels that it makes up.
void on_jpeg_message(j_common_ptr jpeg, int level) {
  constexpr std::array kHarmless{JWRN_ADOBE_XFORM, JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_NOT_SEQUENTIAL};
  if (level < 0 && std::ranges::count(kHarmless, jpeg->err->msg_code) == 0) throw_jpeg_error(jpeg);
}

/// A scan of a few bytes can cost a pass over the whole picture.
void limit_jpeg_scans(j_common_ptr jpeg) {
  constexpr int kMostScans = 500;
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMostScans) {
    throw_bad_picture("it has too many scans");
  }
}

/// JPEG stores CMYK inverted, so that each value is the light that its ink leaves.
void inks_to_rgb(const JSAMPLE* inks, std::span<std::uint8_t> rgb) {
  for (size_t i = 0; i < rgb.size(); ++i) rgb[i] = (inks[i / 3 * 4 + i % 3] * inks[i / 3 * 4 + 3] + 127) / 255;
}

}  // namespace

Pixels decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_jpeg_scans};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = throw_jpeg_error;
  errors.emit_message = on_jpeg_message;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&jpeg, jpeg_destroy_decompress);
  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.out_color_space == JCS_UNKNOWN) throw_bad_picture("it is not gray, RGB or CMYK");

  const int channels = std::min(jpeg.num_components, 3);
  Pixels pixels = blank_pixels(jpeg.image_width, jpeg.image_height, channels);
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (pixels.orientation == 1 && block.starts_with("Exif")) pixels.orientation = exif_orientation(block);
  }

  jpeg_start_decompress(&jpeg);
  const size_t row_size = size_t{jpeg.image_width} * channels;
  std::vector<JSAMPLE> inks(jpeg.out_color_space == JCS_CMYK ? size_t{jpeg.image_width} * 4 : 0);
  while (jpeg.output_scanline < jpeg.output_height) {
    const auto row = pixels.values.values<std::uint8_t>().subspan(jpeg.output_scanline * row_size, row_size);
    JSAMPROW target = inks.empty() ? row.data() : inks.data();
    jpeg_read_scanlines(&jpeg, &target, 1);
    if (!inks.empty()) inks_to_rgb(target, row);
  }
  return pixels;
}

}  // namespace brink::cli
