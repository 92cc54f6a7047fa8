#include <gtest/gtest.h>

#include "base/remedies.h"

namespace brink::testing {
namespace {

std::vector<Remedy> remedies_of(const Error& error) { return {error.remedies().begin(), error.remedies().end()}; }

TEST(Remedies, SurviveContextAndRewording) {
  const Remedy cpu{Remedy::device, {"CPU"}};
  const Error first = with_context(Unsupported("no room\n  hint: use {}", cpu), "node 'a'");
  EXPECT_STREQ(first.what(), "node 'a': no room\n  hint: use Model::compile(\"CPU\")");
  const InvalidArgument second("{}, or {}{}", first, Hint("{} or {}", Remedy::input_shape, cpu), "{}");
  EXPECT_EQ(remedies_of(second), (std::vector<Remedy>{cpu, {Remedy::input_shape}}));
  EXPECT_TRUE(InvalidModel("axis {}", 3).remedies().empty());
  static_assert(std::is_nothrow_copy_constructible_v<Error>);
}

TEST(Remedies, AreQuotedForEachFrontEnd) {
  const Remedy cut{Remedy::outputs, {"it's", "$1\"\\"}};
  EXPECT_EQ(in_words_of(FrontEnd::tool, cut), R"(--output 'it'\''s,$1"\')");
  EXPECT_EQ(in_words_of(FrontEnd::python, cut), R"(brink.load(outputs=["it's", "$1\"\\"]))");
  EXPECT_EQ(in_words_of(FrontEnd::cpp, cut), R"(ReadOptions::outputs = {"it's", "$1\"\\"})");
}

TEST(Remedies, NameAnotherFrontEndWhereOneHasNoArgument) {
  EXPECT_EQ(in_words_of(FrontEnd::onnxruntime_provider, {Remedy::device, {"CPU"}}), "the provider option device=CPU");
  EXPECT_EQ(in_words_of(FrontEnd::onnxruntime_provider, {Remedy::outputs}), "the brink command's --output");
  EXPECT_EQ(in_words_of(FrontEnd::openvino_drop_in, {Remedy::state}), "Model.with_state()");
}

TEST(Remedies, LeaveOutValuesThatDoNotFit) {
  EXPECT_EQ(to_string(Remedy{Remedy::window, {"pool"}}), "StreamOptions::windows");
}

}  // namespace
}  // namespace brink::testing
