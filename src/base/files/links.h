#pragma once

#include <string>

namespace brink {

/// The real, absolute path of the file that writing to `path` reaches, which need not exist yet. The links in /proc
/// stand for open files and not for names, and are not followed.
std::string link_target(const std::string& path);

}  // namespace brink
