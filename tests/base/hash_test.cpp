#include "base/hash.h"

#include <gtest/gtest.h>

namespace brink::testing {
namespace {

// The expected values are libxxhash's own.
TEST(Hash, IsXxh3Of128Bits) {
  EXPECT_EQ(to_string(hash_bytes({})), "99aa06d3014798d86001c324468d497f");
  EXPECT_EQ(to_string(hash_bytes("abc")), "06b05ab6733a618578af5f94892f3950");
  EXPECT_EQ(to_string(hash_bytes(std::string(5000, 'x'))), "c40b706e6ba9af508d8567cbc9ee3d90");
}

}  // namespace
}  // namespace brink::testing
