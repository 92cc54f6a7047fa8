#pragma once

#include "brink/compiled_model.h"
#include "brink/report.h"

namespace brink {

struct BenchmarkOptions {
  /// The run goes on until it has reached both. If both are 0, it takes 5 seconds.
  double seconds = 0;
  std::int64_t iterations = 0;
  /// How many requests run at once. Each does an equal share of `iterations`, rounded up.
  int requests = 1;
  /// Runs through Request::start(), as several requests always do.
  bool asynchronous = false;
  /// The samples in one inference, which the throughput counts.
  std::int64_t batch = 1;
  /// Which percentile Benchmark::Latency::chosen is.
  double percentile = 50;
  /// Called on the caller's thread, some times a second, with the fraction that is done. What it throws ends the run.
  std::function<void(double)> progress = {};
};

/// The most that one device was measured to do, with the threads that the model uses.
struct DevicePeak {
  std::string device;
  /// By the type that it computes in. Only for the types that it can measure.
  std::map<ElementType, double> flops_per_second = {};
  /// Of its main memory.
  std::optional<double> bytes_per_second = {};
};

/// As in "246 GFLOP/s in f32, 41.3 GB/s".
std::string to_string(const DevicePeak& peak);

/// How near a step comes to the limits of its device. Each is absent where the work or the limit is not known.
struct Roofline {
  /// Fractions of DevicePeak's figures. Data that stays in cache can move faster than main memory, at more than 1.
  std::optional<double> arithmetic_share = {};
  std::optional<double> bandwidth_share = {};
  /// How much longer it took than the slower of the two limits demands.
  std::optional<double> lost_us = {};
};

/// The files that benchmark_app writes for -report_type.
struct StatisticsOptions {
  enum class Counters : std::uint8_t { none, average, detailed };

  Counters counters = Counters::none;
  /// Otherwise CSV.
  bool json = false;
  /// Flags and their values, for the first block.
  std::vector<std::pair<std::string, std::string>> command_line = {};
  /// If not empty, it is written in place of the results.
  std::string error = {};
};

/// What benchmark() measured.
struct Benchmark {
  /// In milliseconds. Past 100,000 inferences, the percentiles come from a random sample.
  struct Latency {
    double min = 0;
    double median = 0;
    double mean = 0;
    double p99 = 0;
    double p999 = 0;
    double max = 0;
    double chosen = 0;
  };

  struct Inference {
    int request = 0;
    /// From the start of the run.
    double start_us = 0;
    double duration_us = 0;
    /// By position among the counters.
    std::vector<double> step_us = {};
  };

  /// The path that it was read from.
  std::string model = {};
  std::string device = {};
  std::vector<std::string> notices = {};
  std::vector<TensorInfo> inputs = {};
  std::vector<TensorInfo> outputs = {};
  /// As they were taken, with the defaults filled in.
  BenchmarkOptions options = {};

  /// benchmark() cannot know these two. Set them for the reports to show them.
  std::optional<double> read_ms = {};
  std::optional<double> compile_ms = {};
  /// It is left out of every other figure.
  double first_inference_ms = 0;
  std::int64_t iterations = 0;
  double duration_ms = 0;
  Latency latency_ms = {};
  /// If the sets of inputs differ in shape: one for each set that ran.
  std::vector<Latency> latency_ms_by_inputs = {};
  /// Samples a second.
  double throughput = 0;
  /// Of the whole process.
  std::optional<std::int64_t> peak_memory_bytes = {};

  // The rest is empty unless the model was compiled with CompileOptions::counters.

  /// The mean over the requests. Times are from the inferences within 5% of the median latency, or from all of them if
  /// they differ in their shapes or their steps.
  std::vector<Counter> counters = {};
  std::vector<std::vector<Counter>> counters_by_request = {};
  std::vector<DevicePeak> peaks = {};
  /// The first few of each request.
  std::vector<Inference> timeline = {};

  Roofline roofline(const Counter& counter) const;
  Report report() const;

  // If one of these fails, earlier files stay whole.

  /// Trace Event JSON, for Perfetto and chrome://tracing.
  void save_trace(const std::string& path) const;
  /// The steps as OpenVINO's execution graph, which is XML shaped like IR.
  void save_execution_graph(const std::string& path) const;
  /// Makes the folder if need be, and returns the paths of the files.
  std::vector<std::string> save_statistics(const std::string& folder, const StatisticsOptions& wanted = {}) const;
};

/// Times the model. Each set of `inputs` has a tensor for each of its inputs, and the inferences take the sets in turn.
Benchmark benchmark(const CompiledModel& model, const std::vector<std::vector<Tensor>>& inputs,
                    const BenchmarkOptions& options = {});

}  // namespace brink
