#include "data/pictures/pixels.h"

#include <libexif/exif-data.h>

#include "base/errors.h"

namespace brink::cli {

void check_picture_size(int64_t width, int64_t height) {
  constexpr int64_t kMostPixels = int64_t{1} << 28;
  constexpr int64_t kLongestSide = 1'000'000;
  if (std::min(width, height) < 1 || std::max(width, height) > kLongestSide || width * height > kMostPixels) {
    throw InvalidArgument("a picture of {}x{} is outside the limit of 1 to {} pixels, and {} on a side", width, height,
                          kMostPixels, kLongestSide);
  }
}

Pixels blank_pixels(int64_t width, int64_t height, int channels, int white) {
  check_picture_size(width, height);
  return {Tensor(white > UINT8_MAX ? ElementType::u16 : ElementType::u8, {height, width, channels}), white};
}

int exif_orientation(std::string_view block) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()), exif_data_unref);
  if (!exif) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

void throw_bad_picture(std::string_view cause) {
  throw InvalidArgument("the picture is damaged or of a rare kind: {}\n  hint: save it again as PNG or JPEG", cause);
}

}  // namespace brink::cli
