#include "extension/simplegpu/formula.h"

#include <gtest/gtest.h>

#include "brink/error.h"

namespace brink::simplegpu {
namespace {

int64_t value_of(const std::string& text) { return Formula(text).evaluate({2, 3, 5, 70}); }

TEST(Formula, FollowsTheArithmeticOfC) {
  EXPECT_EQ(value_of("B*F*Y*X"), 2 * 3 * 5 * 70);
  EXPECT_EQ(value_of(" ((x + 31)/32)*32 "), ((70 + 31) / 32) * 32);
  EXPECT_EQ(value_of("X-Y-F"), 70 - 5 - 3);
  EXPECT_EQ(value_of("X/F/b"), 70 / 3 / 2);
  EXPECT_EQ(value_of("1+X%8*B-F"), 1 + 70 % 8 * 2 - 3);
  EXPECT_EQ(value_of("(F-X)/4+100"), (3 - 70) / 4 + 100);
  EXPECT_EQ(value_of("010"), 10);
}

TEST(Formula, NestsWithoutRecursion) {
  EXPECT_EQ(value_of(std::string(100'000, '(') + "Y" + std::string(100'000, ')')), 5);
}

TEST(Formula, RefusesWhatTheFormatLacks) {
  for (const char* text : {"", "-1", "X+", "(X", "X)", "()", "2X", "X Y", "XY", "1.5", "W", "X^2", "max(X)", "X**2",
                           "4294967296", "X/0", "X%(Y-5)", "65536*65536"}) {
    EXPECT_THROW(value_of(text), Error) << text;
  }
}

}  // namespace
}  // namespace brink::simplegpu
