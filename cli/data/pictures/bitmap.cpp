#include <climits>
#include <cstring>

#include "data/bytes.h"
#include "data/pictures/pixels.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_ONLY_TGA
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ASSERT(condition) ((condition) ? void() : brink::cli::throw_bad_picture(#condition " does not hold"))
#include <stb/stb_image.h>

namespace brink::cli {
namespace {

/// Feeds stb, and notices if it wants more than there is: it would make up the rest.
struct BitmapSource {
  std::string_view rest;
  bool ran_out = false;

  static int read(void* self, char* target, int wanted) {
    constexpr int kReadAhead = 128;
    BitmapSource& source = *static_cast<BitmapSource*>(self);
    const int count = static_cast<int>(source.rest.copy(target, wanted));
    source.rest.remove_prefix(count);
    source.ran_out = source.ran_out || (count < wanted && (count == 0 || wanted != kReadAhead));
    return count;
  }
  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<BitmapSource*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int at_end(void* self) { return static_cast<int>(static_cast<BitmapSource*>(self)->rest.empty()); }
};

struct BitmapHeader {
  int width = 0;
  int height = 0;
  int channels = 0;

  bool read(std::string_view bytes) {
    return !bytes.empty() && bytes.size() <= INT_MAX &&
           stbi_info_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()), static_cast<int>(bytes.size()), &width,
                                 &height, &channels) != 0;
  }
};

}  // namespace

bool is_bitmap(std::string_view bytes) { return BitmapHeader().read(bytes); }

Pixels decode_bitmap(std::string_view bytes) {
  BitmapHeader header;
  header.read(bytes);
  check_picture_size(header.width, std::abs(int64_t{header.height}));
  const bool is_bmp = bytes.starts_with("BM");
  // stb leaves the last four colours of such a palette unset.
  if (is_bmp && little_endian(bytes, 14, 4) == 12 && little_endian(bytes, 24, 2) <= 8) {
    throw_bad_picture("it is an OS/2 bitmap with a palette");
  }
  const stbi_io_callbacks callbacks{BitmapSource::read, BitmapSource::skip, BitmapSource::at_end};
  BitmapSource source{bytes};
  const std::unique_ptr<stbi_uc, void (*)(void*)> values(
      stbi_load_from_callbacks(&callbacks, &source, &header.width, &header.height, &header.channels, 0),
      stbi_image_free);
  if (source.ran_out) throw_bad_picture("it is cut short");
  if (!values) throw_bad_picture(stbi_failure_reason());
  Pixels pixels = blank_pixels(header.width, header.height, header.channels);
  std::memcpy(pixels.values.data(), values.get(), pixels.values.size_bytes());
  // stb heeds only the order of a TGA's rows.
  const bool runs_leftwards = !is_bmp && (little_endian(bytes, 17, 1) & 0x10) != 0;
  if (runs_leftwards) pixels.orientation = 2;
  return pixels;
}

}  // namespace brink::cli
