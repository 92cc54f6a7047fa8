#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// What the reader and the writer of ai.onnx.ml agree on.
namespace brink::formats::onnx {

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::int64_t kStringDataType = 8;

/// In the order of ops::Forest::Test, which is also that of their numbers in TreeEnsemble.
inline constexpr std::array<std::string_view, 6> kTreeTests{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                            "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};

// These name entries of the metadata. Each holds a JSON list.

/// The strings whose places an output of i64 gives.
inline std::string strings_entry(const std::string& output) { return "brink.strings." + output; }
/// The keys of the columns of an output that stands for a list of maps: all integers, or all strings.
inline std::string keys_entry(const std::string& output) { return "brink.keys." + output; }

}  // namespace brink::formats::onnx
