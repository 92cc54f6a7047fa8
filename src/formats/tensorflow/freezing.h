#pragma once

#include <string>

namespace brink::formats::tensorflow {

/// Throws Unsupported with `problem` and the Python that freezes the checkpoint at `path`.
[[noreturn]] void explain_freezing(std::string_view problem, const std::string& path);

}  // namespace brink::formats::tensorflow
