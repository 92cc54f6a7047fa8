// Generates docs/operators.md from the readers' tables and the devices' own answers, and fails if the page differs.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "api/node_tests/node_tests.h"
#include "base/files/mapped_file.h"
#include "base/numbers.h"
#include "base/text.h"
#include "brink/brink.h"
#include "brink/placement.h"
#include "formats/ir/reader.h"
#include "formats/onnx/reader.h"
#include "formats/tensorflow/reader.h"
#include "formats/tflite/reader.h"

namespace brink {
namespace {

constexpr std::array kDevices{"CPU", "GPU", "VPU_SIM", "DSP_SIM"};

constexpr std::string_view kIntroduction = R"(# Operators

What brink reads of each format, and what each device runs. `brink inspect MODEL -d DEVICE` answers both for one model,
with the reasons. For what is missing, [add an operator](add-an-operator.md).

A test generates this page from the code. After a change, write it again with
`PATH=.venv/bin:$PATH BRINK_UPDATE_DOCS=1 build/bin/api_test --gtest_filter='OperatorTable.*'`.

## By format

An operator may still be refused for an attribute or a type. Each format's page has those limits.
)";

constexpr std::string_view kDeviceIntroduction = R"(
## By device

Every format is translated to ONNX's operators, so this table holds for their counterparts too. Each device was asked
about the examples of one node that come with ONNX 1.24, with every input but the first made a constant. Examples that
brink cannot read are left out. "3 of 8" means that the device takes three of them, and turns down the others for their
rank, type or attributes. "no" means none of the examples, so other forms may run. What a device turns down runs on the
CPU with `HETERO:DEVICE,CPU`. A node whose shape depends on data always does. `REFERENCE` runs all that `CPU` does.

)";

std::string wrapped_list(const std::set<std::string>& names) {
  constexpr size_t kLineLength = 120;
  std::string text;
  size_t line_start = 0;
  for (const std::string& name : names) {
    const std::string item = format("`{}`{}", name, name == *names.rbegin() ? "" : ",");
    if (!text.empty()) text += text.size() - line_start + item.size() < kLineLength ? ' ' : '\n';
    if (text.ends_with('\n')) line_start = text.size();
    text += item;
  }
  return text;
}

std::string format_section(std::string_view title, std::string_view page, const std::vector<std::string>& names) {
  const std::set<std::string> sorted(names.begin(), names.end());
  return format("\n### [{}](formats/{}.md)\n\n{} operators:\n\n{}\n", title, page, sorted.size(), wrapped_list(sorted));
}

/// As in real models, where weights, shapes and axes are constants.
Model with_constant_operands(const std::string& folder) {
  const Model model = Model::read(folder + "/model.onnx");
  ReadOptions options;
  for (size_t i = 1; i < model.inputs().size(); ++i) {
    const Tensor value = testing::node_test_tensor(folder, "input", i);
    if (value.size() > 0) options.inputs.push_back({model.inputs()[i].name, value.shape(), {}, to_reals(value)});
  }
  return Model::read(folder + "/model.onnx", options);
}

bool runs_on(const Model& model, const std::string& device) {
  const std::vector<NodePlacement> nodes = query_placement(model, device).nodes;
  return std::all_of(nodes.begin(), nodes.end(), [&](const NodePlacement& node) {
    return node.status == NodePlacement::Status::folded ||
           (node.status == NodePlacement::Status::placed && node.device == device);
  });
}

std::string device_table() {
  std::map<std::string, std::array<int, kDevices.size()>> taken;
  for (const std::filesystem::path& folder : testing::onnx_node_tests()) {
    if (folder.filename().string().find("_expanded") != std::string::npos) continue;
    std::optional<Model> model;
    try {
      model = with_constant_operands(folder);
    } catch (const Error&) {
      continue;  // OnnxNodeTests sees to it that these are refused properly.
    }
    const std::vector<OperatorCount> counts = model->operator_counts();
    if (counts.size() != 1 || !model->unsupported().empty()) continue;
    auto& row = taken[counts[0].op];
    ++row[0];
    for (size_t i = 1; i < kDevices.size(); ++i) row[i] += runs_on(*model, kDevices[i]) ? 1 : 0;
  }

  std::string table = "| Operator |";
  std::string rule = "|---|";
  for (const char* device : kDevices) {
    table += format(" `{}` |", device);
    rule += "---|";
  }
  table += "\n" + rule + "\n";
  for (const auto& [op, row] : taken) {
    table += format("| {} |", op);
    for (const int count : row)
      table += count == row[0] ? " yes |" : count == 0 ? " no |" : format(" {} of {} |", count, row[0]);
    table += '\n';
  }
  return table;
}

TEST(OperatorTable, IsWhatTheCodeDoes) {
  const std::string page = std::string(kIntroduction) +
                           format_section("ONNX", "onnx", formats::onnx::operator_names()) +
                           format_section("TensorFlow", "tensorflow", formats::tensorflow::operator_names()) +
                           format_section("TFLite", "tflite", formats::tflite::operator_names()) +
                           format_section("OpenVINO IR", "ir", formats::ir::operator_names()) +
                           std::string(kDeviceIntroduction) + device_table();
  const std::string path = BRINK_SOURCE_DIR "/docs/operators.md";
  if (std::getenv("BRINK_UPDATE_DOCS") != nullptr) std::ofstream(path) << page;
  EXPECT_EQ(std::string(MappedFile::open(path).bytes()), page) << "set BRINK_UPDATE_DOCS=1 to write the page again";
}

}  // namespace
}  // namespace brink
