// The node tests that come with ONNX (Debian's libonnx-testdata): each passes or is refused, and none is wrong.
#include <glob.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>

#include "base/numbers.h"
#include "base/text.h"
#include "brink/brink.h"
#include "formats/onnx/tensors.h"

namespace brink {
namespace {

/// Tests whose data ONNX itself later corrected, or that its runtimes do not reproduce.
const std::map<std::string, std::string> kDisputed{
    {"test_maxunpool_export_with_output_shape", "reads indices against the inferred shape, not the given one"},
    {"test_resize_downsample_scales_cubic_align_corners", "aligns corners to the size before it is rounded down"},
    {"test_resize_downsample_scales_linear_align_corners", "aligns corners to the size before it is rounded down"},
    {"test_cast_BFLOAT16_to_FLOAT", "stores bfloat16 as uint16"},
    {"test_cast_FLOAT_to_BFLOAT16", "stores bfloat16 as uint16"},
    {"test_castlike_BFLOAT16_to_FLOAT", "stores bfloat16 as uint16"},
    {"test_castlike_BFLOAT16_to_FLOAT_expanded", "stores bfloat16 as uint16"},
    {"test_castlike_FLOAT_to_BFLOAT16", "stores bfloat16 as uint16"},
    {"test_castlike_FLOAT_to_BFLOAT16_expanded", "stores bfloat16 as uint16"},
};

std::string setting(const char* variable, const char* fallback) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : fallback;
}

std::vector<std::string> paths_like(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

Tensor load_tensor(const std::string& path) {
  const MappedFile file = MappedFile::open(path);
  return formats::onnx::TensorLoader(file).load(file.bytes());
}

/// Within the tolerance of ONNX's own runner, plus the rounding of sums that cancel.
::testing::AssertionResult matches(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << format("got {}, expected {}", actual, expected);
  }
  if (!is_float(actual.type())) return ::testing::AssertionResult(identical(actual, expected)) << "integers differ";
  const std::vector<double> ours = to_reals(actual);
  const std::vector<double> theirs = to_reals(expected);
  double largest = 0;
  for (const double value : theirs) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    if (std::isinf(theirs[i]) ||
        !(std::abs(ours[i] - theirs[i]) <= 1e-3 * std::abs(theirs[i]) + 1e-7 + 1e-6 * largest)) {
      return ::testing::AssertionFailure() << format("element {} is {}, expected {}", i, ours[i], theirs[i]);
    }
  }
  return ::testing::AssertionSuccess();
}

struct Route {
  const char* name;
  const char* device;
  bool is_rewritten;
  size_t least_passes;
};

::testing::AssertionResult run_node_test(const std::string& folder, const Route& route) {
  Model model = Model::read(folder + "/model.onnx");
  if (route.is_rewritten) {
    const std::string copy = format("{}brink-node-test-{}.onnx", ::testing::TempDir(), getpid());
    model.save(copy);
    model = Model::read(copy);
    std::remove(copy.c_str());
  }
  Request request = model.compile(route.device, {.threads = 1}).create_request();
  const auto data_sets = paths_like(folder + "/test_data_set_*");
  if (data_sets.empty()) return ::testing::AssertionFailure() << "it has no data";
  for (const std::string& data : data_sets) {
    for (size_t i = 0; i < model.inputs().size(); ++i)
      request.set_input(i, load_tensor(format("{}/input_{}.pb", data, i)));
    request.infer();
    if (request.outputs().size() != paths_like(data + "/output_*.pb").size()) {
      return ::testing::AssertionFailure() << "it has " << request.outputs().size() << " outputs";
    }
    for (size_t i = 0; i < request.outputs().size(); ++i) {
      auto result = matches(request.output(i), load_tensor(format("{}/output_{}.pb", data, i)));
      if (!result) return result << " in output " << i;
    }
  }
  return ::testing::AssertionSuccess();
}

/// The tests that matter for inference, if the shared folder is there.
void expect_listed_tests_pass(const std::set<std::string>& passed) {
  std::ifstream list(setting("BRINK_SHARED", "../../shared") + "/onnx-node-tests.txt");
  size_t listed = 0;
  std::vector<std::string> missed;
  for (std::string name; std::getline(list, name);) {
    if (!name.starts_with("test_")) continue;
    ++listed;
    if (!passed.contains(name)) missed.push_back(name);
  }
  if (listed > 0)
    std::puts(format("{} of {} listed tests pass, all but {}", listed - missed.size(), listed, missed).c_str());
  EXPECT_LE(missed.size() * 100, listed);
}

class OnnxNodeTests : public ::testing::TestWithParam<Route> {};

TEST_P(OnnxNodeTests, PassOrAreRefused) {
  const auto folders =
      paths_like(setting("BRINK_ONNX_NODE_TESTS", "/usr/share/libonnx-testdata/data/node") + "/test_*");
  ASSERT_FALSE(folders.empty()) << "install libonnx-testdata, or set BRINK_ONNX_NODE_TESTS to ONNX's data/node folder";
  std::set<std::string> passed;
  for (const std::string& folder : folders) {
    const std::string name = folder.substr(folder.rfind('/') + 1);
    if (kDisputed.contains(name)) continue;
    try {
      const auto result = run_node_test(folder, GetParam());
      EXPECT_TRUE(result) << name;
      if (result) passed.insert(name);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), Error::Kind::unsupported) << name << ": " << error.what();
    }
  }
  std::puts(format("{} of {} tests pass", passed.size(), folders.size()).c_str());
  EXPECT_GE(passed.size(), GetParam().least_passes);
  expect_listed_tests_pass(passed);
}

INSTANTIATE_TEST_SUITE_P(All, OnnxNodeTests,
                         ::testing::Values(Route{"Cpu", "CPU", false, 773}, Route{"Reference", "REFERENCE", false, 773},
                                           Route{"Gpu", "HETERO:GPU,CPU", false, 773},
                                           Route{"ThroughTheWriter", "REFERENCE", true, 770}),
                         [](const auto& route) { return route.param.name; });

}  // namespace
}  // namespace brink
