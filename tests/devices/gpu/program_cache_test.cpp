#include "devices/gpu/program_cache.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace brink::gpu {
namespace {

TEST(ProgramCache, OpensAFileOfVersion1) {
  const std::string folder = ::testing::TempDir() + "brink-cache-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder + "/d190b89afba647ec.bin") << "brink OpenCL program 1 0000000000000011 5e4b8c74a230e73c\n"
                                                  << "device and source" << "built program";
  EXPECT_EQ(ProgramCache(folder).find("device and source"), "built program");
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace brink::gpu
