// The node tests that the onnx package generates: each passes, or is listed here.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <regex>

#include "api/models.h"
#include "api/node_tests/node_tests.h"
#include "base/numbers.h"
#include "base/text.h"

namespace brink::testing {
namespace {

/// Exactly these are refused, so a test cannot stop passing unnoticed, and one that starts to pass must leave the list.
constexpr std::array kRefusedNodeTests{
    // Narrow numbers
    "cast.*(FLOAT8|FLOAT4|INT4|INT2).*",
    "(de)?quantizelinear_(e4m3|e5m2|float4|u?int[24]).*",
    // Strings, optionals, pictures, and sequences that are not known ahead of time
    "(string_|strnormalizer_|equal_string|regex_|tfidf|image_decoder_|optional_|sequence_|split_to_sequence_).*",
    "(identity|if)_(opt|seq|sequence)|loop1[36]_seq.*|ai_onnx_ml_label_encoder_.*",
    // Training
    "(adagrad|adam|momentum|nesterov_|sce_).*|batchnorm_.*_training_mode",
    // Operators that brink lacks. It runs the expansions of the second line.
    "(bitcast|cumprod)_.*",
    "(nllloss|flexattention|linear_attention|logcumsumexp|pack|unpack|dequantizepacked)(?!.*_expanded).*",
    // Forms that it lacks
    "scatter(_elements|nd)_mean.*",
    "dft(?!.*opset19).*",
};

/// REFERENCE rounds each layer to f16, at other places than NumPy does, and misses these by a step. They do not count.
constexpr std::array kMissedByReference{"attention_4d_causal_fp16_expanded",
                                        "attention_4d_gqa_with_past_and_present_fp16"};

/// Their expected values are NumPy's random numbers, so only types and shapes count.
constexpr const char* kDrawnAtRandom = "test_(bernoulli.*|training_dropout(_default)?(_mask)?)";

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// Within the test's own tolerance. As in ONNX's runner, bf16 may be two steps off. Sums that cancel
/// keep the rounding of their terms, unless the test allows no absolute error.
::testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << format("got {}, expected {}", actual, expected);
  }
  if (!is_float(actual.type())) return ::testing::AssertionResult(identical(actual, expected)) << "integers differ";
  const std::vector<double> ours = to_reals(actual);
  const std::vector<double> theirs = to_reals(expected);
  double largest = 0;
  for (const double value : theirs) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const double two_steps = actual.type() == ElementType::bf16 ? 0x1p-6 : 0;
  const double relative = std::max(tolerance.relative, two_steps);
  const double absolute = tolerance.absolute > 0 ? tolerance.absolute + 1e-6 * largest : 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    if (std::isinf(theirs[i]) || !(std::abs(ours[i] - theirs[i]) <= relative * std::abs(theirs[i]) + absolute)) {
      return ::testing::AssertionFailure() << format("element {} is {}, expected {}", i, ours[i], theirs[i]);
    }
  }
  return ::testing::AssertionSuccess();
}

struct Route {
  const char* name;
  const char* device;
  enum class Change { none, opened, rewritten } change = Change::none;
  /// What this route may refuse beside the list.
  const char* may_refuse = "";
};

Model read_for(const std::filesystem::path& folder, const Route& route) {
  Model model = Model::read(folder / "model.onnx");
  if (route.change == Route::Change::opened) {
    ReadOptions options;
    for (const TensorInfo& input : model.inputs())
      options.inputs.push_back({input.name, Ints(input.shape->size(), -1)});
    return Model::read(folder / "model.onnx", options);
  }
  if (route.change == Route::Change::rewritten) {
    const std::string copy = scratch_path("node-test.onnx");
    model.save(copy);
    model = Model::read(copy);
    std::remove(copy.c_str());
  }
  return model;
}

::testing::AssertionResult run_node_test(const std::filesystem::path& folder, const Route& route) {
  const Model model = read_for(folder, route);
  Request request = model.compile(route.device, {.threads = 1}).create_request();
  for (size_t i = 0; i < model.inputs().size(); ++i) request.set_input(i, node_test_tensor(folder, "input", i));
  request.infer();
  const auto has = [&](std::string_view side, size_t index) {
    return exists(folder / format("{}_{}.pb", side, index));
  };
  const size_t count = request.outputs().size();
  if (count == 0 || has("output", count)) return ::testing::AssertionFailure() << "it has " << count << " outputs";
  Tolerance tolerance;
  std::ifstream(folder / "tolerance") >> tolerance.relative >> tolerance.absolute;
  static const std::regex kIsRandom(kDrawnAtRandom);
  for (size_t i = 0; i < count; ++i) {
    if (regex_match(folder.filename().string(), kIsRandom) &&
        format("{}", request.output(i)) == format("{}", node_test_tensor(folder, "output", i))) {
      continue;
    }
    if (has("rival", i) && matches(request.output(i), node_test_tensor(folder, "rival", i), tolerance)) continue;
    auto result = matches(request.output(i), node_test_tensor(folder, "output", i), tolerance);
    if (!result) return result << " in output " << i;
  }
  return ::testing::AssertionSuccess();
}

class OnnxNodeTests : public ::testing::TestWithParam<Route> {};

TEST_P(OnnxNodeTests, PassOrAreRefused) {
  const std::vector<std::regex> refused(kRefusedNodeTests.begin(), kRefusedNodeTests.end());
  const std::regex may_refuse(GetParam().may_refuse);
  size_t passes = 0;
  for (const std::filesystem::path& folder : onnx_node_tests()) {
    const std::string name = folder.filename().string().substr(std::string_view("test_").size());
    const bool is_listed = std::ranges::any_of(refused, [&](const auto& names) { return regex_match(name, names); });
    try {
      const auto result = run_node_test(folder, GetParam());
      const bool is_missed =
          GetParam().device == std::string_view("REFERENCE") && std::ranges::count(kMissedByReference, name) > 0;
      EXPECT_EQ(static_cast<bool>(result), !is_missed) << name << ": " << result.message();
      EXPECT_FALSE(is_listed) << name << " is no longer refused";
      passes += result ? 1 : 0;
    } catch (const Error& error) {
      const std::string_view message = error.what();
      const bool names_a_node = message.find("node '") != message.npos || message.find("nodes '") != message.npos;
      EXPECT_TRUE(error.kind() == Error::Kind::unsupported && names_a_node) << name << ": " << message;
      EXPECT_TRUE(is_listed || regex_match(name, may_refuse)) << name << ": " << message;
    }
  }
  std::puts(format("{} of {} tests pass", passes, onnx_node_tests().size()).c_str());
  EXPECT_GE(onnx_node_tests().size(), 2228) << "onnx 1.24 has that many";
}

constexpr std::array kRoutes{
    Route{"Cpu", "CPU"},
    Route{"Reference", "REFERENCE"},
    Route{"Gpu", "HETERO:GPU,CPU"},
    // These take the size of a kernel, or a number of axes or of channels, from an input.
    Route{"WithOpenSizes", "CPU", Route::Change::opened,
          "(affine_grid|causal_conv|col2im|convinteger|instancenorm|qlinearconv).*"},
    // The writer refuses what ONNX Runtime could not run.
    Route{"ThroughTheWriter", "REFERENCE", Route::Change::rewritten, "convinteger_.*|geglu_double.*|top_k_uint64"},
};
INSTANTIATE_TEST_SUITE_P(All, OnnxNodeTests, ::testing::ValuesIn(kRoutes),
                         [](const auto& route) { return route.param.name; });

}  // namespace
}  // namespace brink::testing
