#include <gtest/gtest.h>

#include <filesystem>

#include "base/files/mapped_file.h"
#include "fuzz/targets.h"

namespace brink::fuzz {
namespace {

/// Each folder has an input named "valid", which shows that the target gets to its end. The others are seeds, or once
/// crashed, hung or tripped a sanitizer, and may be accepted or refused.
TEST(FuzzedInputs, AreAcceptedOrRefused) {
  for (const Target& target : targets()) {
    const std::filesystem::path folder = std::filesystem::path("fuzz/inputs") / target.name;
    EXPECT_TRUE(try_target(target, MappedFile::open(folder / "valid").bytes())) << folder;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      std::printf("%s\n", file.path().c_str());  // A crash would not say which.
      std::fflush(stdout);
      EXPECT_NO_THROW(try_target(target, MappedFile::open(file.path()).bytes())) << file.path();
    }
  }
}

}  // namespace
}  // namespace brink::fuzz
