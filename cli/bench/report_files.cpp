#include "bench/report_files.h"

#include <filesystem>

#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "base/files/folder.h"
#include "base/files/output_file.h"
#include "console.h"
#include "written_files.h"

namespace brink::cli {
namespace {

/// Under benchmark_app's names.
std::vector<std::pair<std::string, std::string>> command_line_of(const Arguments& arguments) {
  const std::map<std::string, std::string> other_names{
      {"--model", "m"},          {"--device", "d"},    {"--time", "t"},           {"--batch", "b"},
      {"--threads", "nthreads"}, {"--counters", "pc"}, {"--input_shape", "shape"}};
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& [flag, values] : arguments.values()) {
    if (values.empty()) continue;
    const auto other = other_names.find(flag);
    pairs.emplace_back(other != other_names.end() ? other->second : flag.substr(flag.find_first_not_of('-')),
                       join(values, " "));
  }
  return pairs;
}

}  // namespace

FlagGroup report_file_flags() {
  return {
      "Files",
      {{"--report", "FILE.html", "One page with the graph coloured by time, a plot and a table"},
       {"--trace", "FILE.json", "The first inferences, step by step, for Perfetto or chrome://tracing"},
       {"--exec_graph_path", "PATH", "The steps that ran, as OpenVINO's execution graph: an .xml file, or a folder"},
       {"--report_type", "TYPE", "benchmark_app's CSV files: no_counters, average_counters or detailed_counters"},
       {"--report_folder", "FOLDER", "Where those go; the current folder by default"},
       {"--json_stats", "", "Write those as JSON"}}};
}

ReportFiles::ReportFiles(const Arguments& arguments)
    : page_(arguments.text("--report")),
      trace_(arguments.text("--trace")),
      execution_graph_(arguments.text("--exec_graph_path")),
      folder_(arguments.text("--report_folder").value_or("")) {
  using enum StatisticsOptions::Counters;
  const auto type = arguments.choice("--report_type", {"no_counters", "average_counters", "detailed_counters"});
  if (type || arguments.has("--report_folder") || arguments.has("--json_stats")) {
    statistics_ = {.counters = type == "average_counters"    ? average
                               : type == "detailed_counters" ? detailed
                                                             : none,
                   .json = arguments.has("--json_stats"),
                   .command_line = command_line_of(arguments)};
    const auto path_of = [&](std::string_view kind) {
      return std::filesystem::path(folder_) / format("benchmark_{}report.{}", kind, statistics_->json ? "json" : "csv");
    };
    claim_output("--report_type", path_of(""));
    if (statistics_->counters != none) claim_output("--report_type", path_of(*type + "_"));
    make_folder(folder_);
    const OutputFile never_committed(path_of(""));
  }
  if (execution_graph_) {
    if (execution_graph_->ends_with('/')) make_folder(*execution_graph_);
    execution_graph_ = execution_graph_path(*execution_graph_);
  }
  require_writable(arguments);
}

bool ReportFiles::need_counters() const {
  return page_ || trace_ || execution_graph_ ||
         (statistics_ && statistics_->counters != StatisticsOptions::Counters::none);
}

void ReportFiles::write(const Benchmark& result) const {
  std::vector<std::string> paths;
  if (statistics_) paths = result.save_statistics(folder_, *statistics_);
  if (page_) result.report().save(paths.emplace_back(*page_));
  if (trace_) result.save_trace(paths.emplace_back(*trace_));
  if (execution_graph_) result.save_execution_graph(paths.emplace_back(*execution_graph_));
  if (!paths.empty()) note("wrote {}", join(paths, ", "));
}

void ReportFiles::write_failure(const std::string& message) const {
  if (!statistics_) return;
  StatisticsOptions failed = *statistics_;
  failed.error = message.substr(0, message.find('\n'));
  Benchmark().save_statistics(folder_, failed);
}

}  // namespace brink::cli
