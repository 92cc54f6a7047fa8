#include <chrono>

#include "bench/feeds.h"
#include "bench/printing.h"
#include "bench/report_files.h"
#include "bench/settings.h"
#include "brink/error.h"
#include "commands/commands.h"
#include "console.h"
#include "device_flags.h"
#include "model_flags.h"
#include "stream_flags.h"

namespace brink::cli {
namespace {

/// Returns the result, and the sets of inputs that it was measured on.
std::pair<Benchmark, std::vector<std::vector<Tensor>>> measure(const Arguments& arguments) {
  using Clock = std::chrono::steady_clock;
  using Milliseconds = std::chrono::duration<double, std::milli>;
  BenchmarkOptions options = benchmark_options(arguments);

  const auto start = Clock::now();
  Model model = streaming_form(with_port_types(load_model(arguments), arguments), arguments);
  const Habits habits = habits_of(model, arguments);
  const auto read = Clock::now();
  const CompiledModel compiled = compile(std::move(model), arguments);
  const auto ready = Clock::now();

  auto sets = input_sets(arguments, compiled.inputs(), habits);
  ProgressBar progress;
  options.progress = [&](double done) { progress.show(done); };
  Benchmark result = benchmark(compiled, sets, options);
  result.read_ms = Milliseconds(read - start).count();
  result.compile_ms = Milliseconds(ready - read).count();
  return {std::move(result), std::move(sets)};
}

ExitStatus bench(const Arguments& given) {
  Arguments arguments = with_implied_settings(given);
  const Printing printing(arguments);
  const ReportFiles files(given);
  if (printing.counters || files.need_counters()) arguments = arguments.with("--counters", {"true"});
  const auto [result, sets] = [&] {
    try {
      return measure(arguments);
    } catch (const Error& error) {
      files.write_failure(error.what());
      throw;
    }
  }();
  printing.print(result, sets);
  files.write(result);
  if (const auto path = arguments.text("--dump_config")) dump_config(*path, arguments);
  return kDone;
}

}  // namespace

Command bench_command() {
  return {
      .name = "bench",
      .summary = "Measure latency, throughput and memory, and the time of each layer",
      .examples = {"brink bench model.onnx --threads 1", "brink bench model.onnx -t 2 --counters --report time.html",
                   "brink bench -m model.xml -niter 100 -nireq 2 -report_type average_counters"},
      .groups = {run_length_flags(), feed_flags(), printing_flags(), report_file_flags(), compatibility_flags(),
                 device_flags(), model_flags(), stream_flags()},
      .run = bench};
}

}  // namespace brink::cli
