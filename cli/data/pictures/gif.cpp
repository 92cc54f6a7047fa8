#include <gif_lib.h>

#include <algorithm>
#include <array>

#include "data/pictures/pixels.h"

namespace brink::cli {
namespace {

int read_gif_bytes(GifFileType* gif, GifByteType* target, int wanted) {
  auto& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t count = rest.copy(reinterpret_cast<char*>(target), wanted);
  rest.remove_prefix(count);
  return static_cast<int>(count);
}

[[noreturn]] void throw_gif_error(int code) {
  const char* cause = GifErrorString(code);
  throw_bad_picture(cause != nullptr ? cause : "it cannot be decoded");
}

void check_gif(const GifFileType* gif, int status) {
  if (status == GIF_ERROR) throw_gif_error(gif->Error);
}

/// Goes to the pixels of the first frame, and returns the index of its transparent colour. DGifSlurp() would unpack
/// every frame, however large.
int seek_first_frame(GifFileType* gif) {
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  GifRecordType record{};
  for (check_gif(gif, DGifGetRecordType(gif, &record)); record == EXTENSION_RECORD_TYPE;
       check_gif(gif, DGifGetRecordType(gif, &record))) {
    int code = 0;
    GifByteType* block = nullptr;
    check_gif(gif, DGifGetExtension(gif, &code, &block));
    if (block != nullptr && code == GRAPHICS_EXT_FUNC_CODE) DGifExtensionToGCB(block[0], block + 1, &control);
    while (block != nullptr) check_gif(gif, DGifGetExtensionNext(gif, &block));
  }
  if (record != IMAGE_DESC_RECORD_TYPE) throw_bad_picture("it has no frame");
  check_gif(gif, DGifGetImageDesc(gif));
  return control.TransparentColor;
}

}  // namespace

Pixels decode_gif(std::string_view bytes) {
  int error = 0;
  const auto close = [](GifFileType* opened) { DGifCloseFile(opened, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(DGifOpen(&bytes, read_gif_bytes, &error));
  if (!gif) throw_gif_error(error);
  const int transparent = seek_first_frame(gif.get());
  const GifImageDesc& frame = gif->Image;
  const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap;
  if (palette == nullptr) throw_bad_picture("it has no palette");
  const int64_t width = std::max(gif->SWidth, frame.Left + frame.Width);
  check_picture_size(frame.Width, frame.Height);
  Pixels pixels = blank_pixels(width, std::max(gif->SHeight, frame.Top + frame.Height), 4);

  std::vector<GifPixelType> indices(pixels.values.size() / 4, std::max(transparent, 0));
  using Passes = std::vector<std::pair<int, int>>;
  for (const auto& [first, step] : frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step) {
      check_gif(gif.get(), DGifGetLine(gif.get(), &indices[(frame.Top + y) * width + frame.Left], frame.Width));
    }
  }
  std::uint8_t* to = pixels.values.values<std::uint8_t>().data();
  for (const GifPixelType index : indices) {
    const GifColorType colour = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
    const std::uint8_t alpha = index == transparent ? 0 : UINT8_MAX;
    to = std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue, alpha}, to).out;
  }
  return pixels;
}

}  // namespace brink::cli
