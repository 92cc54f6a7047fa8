#pragma once

#include <string>
#include <string_view>

namespace brink::formats::tensorflow {

/// The name of the first field, if `source` begins like a protocol buffer in text form; otherwise empty.
std::string_view first_text_field(std::string_view source);

enum class TextRoot { graph, saved_model };

/// Such a message in text form, turned into the binary form. An error names the line.
std::string text_to_binary(std::string_view source, TextRoot root);

}  // namespace brink::formats::tensorflow
