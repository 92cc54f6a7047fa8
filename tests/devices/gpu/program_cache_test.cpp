#include "execute/gpu/program_cache.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace brink::gpu {
namespace {

/// What the cache finds for "device and source" in a folder with this one file.
std::optional<std::string> found_with(const std::string& name, const std::string& first_line) {
  const std::string folder = ::testing::TempDir() + "brink-cache-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder + "/" + name) << first_line << "\ndevice and sourcebuilt program";
  auto found = ProgramCache(folder).find("device and source");
  std::filesystem::remove_all(folder);
  return found;
}

TEST(ProgramCache, OpensAFileOfVersion2) {
  EXPECT_EQ(found_with("fa5355bb312c300a8edc2d821a272d91.bin",
                       "brink OpenCL program 2 0000000000000011 91eb45361b8c28230b2ce7f048a98fd1"),
            "built program");
}

TEST(ProgramCache, BuildsAgainForAFileOfVersion1) {
  for (const char* name : {"d190b89afba647ec.bin", "fa5355bb312c300a8edc2d821a272d91.bin"}) {
    EXPECT_EQ(found_with(name, "brink OpenCL program 1 0000000000000011 5e4b8c74a230e73c"), std::nullopt);
  }
}

}  // namespace
}  // namespace brink::gpu
