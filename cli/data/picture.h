#pragma once

#include <string_view>

#include "data/fitting.h"

namespace brink::cli {

/// Whether the bytes begin as a JPEG, PNG, BMP, GIF, PNM or TGA picture does.
bool is_picture(std::string_view bytes);
/// The picture upright, at the input's size and in its layout and type, as RGB or gray values from 0 to 255. An integer
/// input of 16 bits or more gets a 16-bit picture's own values. `bytes` must pass is_picture().
Fitted read_picture(std::string_view bytes, const TensorInfo& input, const Habits& habits);

}  // namespace brink::cli
