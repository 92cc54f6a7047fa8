#pragma once

#include "brink/benchmark.h"
#include "command.h"

namespace brink::cli {

FlagGroup report_file_flags();

/// The files that the flags ask for.
class ReportFiles {
 public:
  /// Throws if one cannot be written, so that the user hears of it before a long run.
  explicit ReportFiles(const Arguments& arguments);

  bool need_counters() const;
  void write(const Benchmark& result) const;
  /// As benchmark_app does, puts the message in the statistics, where a script would else find an earlier run's.
  void write_failure(const std::string& message) const;

 private:
  std::optional<std::string> page_;
  std::optional<std::string> trace_;
  std::optional<std::string> execution_graph_;
  std::string folder_;
  std::optional<StatisticsOptions> statistics_;
};

}  // namespace brink::cli
