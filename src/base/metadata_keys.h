#pragma once

namespace brink {

/// A reader's notice about the file, kept in the model's metadata. compile() passes it on, and save() leaves it out.
inline constexpr const char* kReadingNotice = "brink.notice";

}  // namespace brink
