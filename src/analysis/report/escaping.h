#pragma once

#include <string>
#include <string_view>

// A model's names are any bytes. This makes them safe to put in a document.
namespace brink {

/// Valid UTF-8 without control characters: U+FFFD stands for each byte that is neither, but for a tab or a line feed.
std::string printable_text(std::string_view bytes);

}  // namespace brink
