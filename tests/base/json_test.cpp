#include "base/json/json.h"

#include <gtest/gtest.h>

#include <cmath>

namespace brink::testing {
namespace {

TEST(Json, KeepsTheOrderOfMembers) {
  const Json json = Json::object({{"z", 1}, {"a", std::vector{0.5, 2.0}}, {"m", std::optional<int>()}, {"b", true}});
  EXPECT_EQ(json.compact(), R"({"z":1,"a":[0.5,2.0],"m":null,"b":true})");
}

TEST(Json, IsValidWhateverItHolds) {
  EXPECT_EQ(Json(std::vector{std::nan(""), HUGE_VAL, -HUGE_VAL}).compact(), "[null,null,null]");
  EXPECT_EQ(Json::object({{"k\xFF", "\xC3\xA9\x01\x80"}}).compact(),
            "{\"k\xEF\xBF\xBD\":\"\xC3\xA9\\u0001\xEF\xBF\xBD\"}");
}

TEST(Json, CannotEndAScriptElement) {
  EXPECT_EQ(Json("</script><!--\"\\\n").for_html(), R"("\u003c/script\u003e\u003c!--\"\\\n")");
}

}  // namespace
}  // namespace brink::testing
