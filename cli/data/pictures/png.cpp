#include <png.h>

#include "base/errors.h"
#include "data/pictures/pixels.h"

namespace brink::cli {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : rest_(bytes) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, &rest_, [](png_structp png, png_bytep target, size_t count) {
      auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
      if (rest.size() < count) throw_bad_picture("it is cut short");
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(target), count));
    });
    // Text and colour profiles are not needed, and may unpack to any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Pixels read() {
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_swap(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    Pixels pixels = blank_pixels(png_get_image_width(png_, info_), png_get_image_height(png_, info_),
                                 png_get_channels(png_, info_), (1 << png_get_bit_depth(png_, info_)) - 1);
    std::vector<png_bytep> rows(png_get_image_height(png_, info_));
    for (size_t y = 0; y < rows.size(); ++y) {
      rows[y] = reinterpret_cast<png_bytep>(pixels.values.data()) + y * png_get_rowbytes(png_, info_);
    }
    png_read_image(png_, rows.data());
    read_trailer();

    png_uint_32 size = 0;
    png_bytep tiff = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &tiff) != 0) {
      pixels.orientation = exif_orientation(std::string("Exif\0\0", 6).append(tiff, tiff + size));
    }
    return pixels;
  }

 private:
  /// It may hold the orientation. The rows have passed their checksums, so damage here harms no pixel.
  bool read_trailer() {
    try {
      png_read_end(png_, info_);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  std::string_view rest_;
  png_structp png_ = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, png_const_charp cause) { throw_bad_picture(cause); },
      [](png_structp, png_const_charp) {});
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

Pixels decode_png(std::string_view bytes) { return PngReader(bytes).read(); }

}  // namespace brink::cli
